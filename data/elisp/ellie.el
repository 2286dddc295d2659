;;; ellie.el --- Chat with ollie's agents, and complete code  -*- lexical-binding: t -*-

;; Version: 0.1.0
;; Package-Requires: ((emacs "28.1"))
;; Keywords: tools, convenience

;;; Commentary:

;; M-x ellie opens a chat with the current project's agent.
;; M-x ellie-ghost-mode suggests code as you type.
;;
;; Everything goes through the ollie-9p program, so the conversation lives in
;; the daemon and outlasts Emacs.

;;; Code:

(require 'cl-lib)
(require 'diff-mode)
(require 'project)
(require 'subr-x)

(defgroup ellie nil "A front end to ollie." :group 'tools)

(defcustom ellie-program "ollie-9p"
  "The 9P client.  The daemon, olliesrv, is looked for beside it."
  :type 'string)

(defcustom ellie-address nil
  "The daemon's address, such as \"tcp!host!9564\", or nil for the usual one."
  :type '(choice (const nil) string))

(defcustom ellie-ghost-delay 0.5
  "Seconds without typing before `ellie-ghost-mode' asks for a suggestion."
  :type 'number)

(defface ellie-user '((t :inherit font-lock-keyword-face :weight bold)) "Prompts.")
(defface ellie-code '((t :inherit font-lock-constant-face)) "Code and tool names.")
(defface ellie-ghost '((t :inherit shadow :slant italic)) "Suggested code.")

;;;; Running ollie-9p

(defun ellie--arguments (verb path)
  "The arguments that make the client do VERB to PATH."
  `(,@(and ellie-address (list "-a" ellie-address)) ,verb ,path))

(defun ellie--call (verb path &optional input)
  "Do VERB to PATH with INPUT, and return the reply or signal the refusal."
  (with-temp-buffer
    (let* ((default-directory "/")
           (coding-system-for-read 'utf-8-unix)
           (coding-system-for-write 'utf-8-unix)
           (status (apply #'call-process-region (or input "") nil ellie-program
                          nil t nil (ellie--arguments verb path)))
           (output (string-trim-right (buffer-string) "\n+")))
      (if (eql status 0) output (user-error "%s" output)))))

(defun ellie--spawn (verb path on-text on-exit)
  "Start doing VERB to PATH.
ON-TEXT gets the output as it comes, and ON-EXIT whether all went well."
  (let ((default-directory "/"))
    (make-process :name "ellie" :command (cons ellie-program (ellie--arguments verb path))
                  :coding 'utf-8-unix :connection-type 'pipe :noquery t
                  :filter (lambda (_ text) (funcall on-text text))
                  :sentinel (lambda (process event)
                              (unless (process-live-p process)
                                (funcall on-exit (equal event "finished\n")))))))

(defun ellie--fetch (verb path on-reply)
  "Start doing VERB to PATH.  ON-REPLY gets whether all went well, and the output."
  (let ((reply ""))
    (ellie--spawn verb path (lambda (text) (setq reply (concat reply text)))
                  (lambda (ok) (funcall on-reply ok reply)))))

(defun ellie--cancel (process)
  "End PROCESS, if any, and hear no more of it."
  (when process
    (set-process-filter process #'ignore)
    (set-process-sentinel process #'ignore)
    (delete-process process)))

(defun ellie--start-daemon ()
  "Start the local daemon, unless it runs or another is meant."
  (let ((client (or (executable-find ellie-program)
                    (user-error "Cannot find %s; set `ellie-program'" ellie-program)))
        (default-directory "/"))
    (unless (or ellie-address (getenv "OLLIE_ADDR"))
      (with-temp-buffer
        (let ((daemon (expand-file-name "olliesrv" (file-name-directory client))))
          (unless (eql 0 (call-process daemon nil t nil "start"))
            (user-error "%s" (string-trim (buffer-string)))))))))

(defun ellie--field (key text)
  "The value of KEY among the key=value lines of TEXT, or nil if it is empty."
  (and (string-match (format "^%s=\\(.+\\)" key) text) (match-string 1 text)))

;;;; Agents

(cl-defstruct (ellie--agent (:type list) (:copier nil))
  "A line of session/idx."
  session name state cwd backend model session-id id)

(defvar-local ellie--agent nil "The agent that this buffer shows.")
(defvar ellie--last-agent nil "The agent that commands outside a chat act on.")

(defun ellie--parse-agents (index)
  "The agents in INDEX, the text of session/idx."
  (cl-loop for line in (split-string index "\n" t)
           for agent = (split-string line "\t")
           unless (member (ellie--agent-id agent) '(nil "")) collect agent))

(defun ellie--agents ()
  "All agents."
  (ellie--parse-agents (ellie--call "read" "session/idx")))

(defun ellie--label (agent)
  "AGENT as SESSION/NAME."
  (concat (ellie--agent-session agent) "/" (ellie--agent-name agent)))

(defun ellie--path (file)
  "The path of the current agent's FILE.  It holds ids, which outlast a rename."
  (let ((agent (or ellie--agent ellie--last-agent (user-error "No agent yet; run `ellie'"))))
    (format "session/%s/agent/%s/%s" (ellie--agent-session-id agent) (ellie--agent-id agent) file)))

(defun ellie--project-folder ()
  "The root of the current project, or else the current folder."
  (if-let* ((project (project-current))) (project-root project) default-directory))

;;;###autoload
(defun ellie ()
  "Chat with the agent that works in this project, making one if there is none."
  (interactive)
  (ellie--start-daemon)
  (let* ((folder (ellie--project-folder))
         (agent (cl-find folder (ellie--agents) :key #'ellie--agent-cwd :test #'file-equal-p)))
    (if agent (ellie--show agent) (ellie-new folder))))

;;;###autoload
(defun ellie-new (folder)
  "Chat with a new agent, in a session of its own, that works in FOLDER."
  (interactive (list (read-directory-name "New agent in: " (ellie--project-folder) nil t)))
  (ellie--start-daemon)
  (let* ((session (concat "session/" (ellie--call "rdwr" "session/new" "\n")))
         (quoted (string-replace "'" "'\\''" (expand-file-name folder)))
         (id (condition-case refusal
                 (ellie--call "rdwr" (concat session "/agent/new") (format "cwd='%s'" quoted))
               (user-error (ellie--call "rm" session)
                           (signal (car refusal) (cdr refusal))))))
    (ellie--show (cl-find id (ellie--agents) :key #'ellie--agent-id :test #'equal))))

;;;###autoload
(defun ellie-switch ()
  "Choose an agent and show its chat."
  (interactive)
  (ellie--start-daemon)
  (let* ((choices (or (mapcar (lambda (agent) (cons (ellie--label agent) agent)) (ellie--agents))
                      (user-error "There are no agents; run `ellie'")))
         (completion-extra-properties
          (list :annotation-function
                (lambda (label)
                  (let ((agent (cdr (assoc label choices))))
                    (format "  %s  %s" (ellie--agent-state agent) (ellie--agent-cwd agent)))))))
    (when-let* ((choice (assoc (completing-read "Agent: " choices nil t) choices)))
      (ellie--show (cdr choice)))))

(defun ellie-prompt (text)
  "Give TEXT to the current agent.  Interactively, an active region goes with it."
  (interactive (list (concat (read-string "Prompt: ") (ellie--quoted-region))))
  (when (string-blank-p text) (user-error "The prompt is empty"))
  (ellie--call "write" (ellie--path "prompt") text))

(defun ellie--quoted-region ()
  "The active region, fenced and led by where it is from."
  (when (use-region-p)
    (format "\n\n%s, from line %d:\n````\n%s\n````" (or buffer-file-name (buffer-name))
            (line-number-at-pos (region-beginning) t)
            (buffer-substring-no-properties (region-beginning) (region-end)))))

(defun ellie-stop ()
  "End the current agent's turn."
  (interactive)
  (ellie--call "write" (ellie--path "ctl") "stop"))

(defun ellie-bypass ()
  "Show a request to run outside the sandbox, and ask what to do with it."
  (interactive)
  (let* ((id (or (car (split-string (ellie--call "ls" "bypass/pending") "\n" t))
                 (user-error "No request is waiting")))
         (path (concat "bypass/pending/" id))
         (request (ellie--call "read" path)))
    (save-window-excursion
      (with-help-window "*ellie bypass*"
        ;; A narrow window must not cut the end off a command.
        (with-current-buffer standard-output
          (setq-local truncate-lines nil truncate-partial-width-windows nil))
        (princ request))
      (ellie--call "write" path
                   (pcase (read-answer "Run this outside the sandbox? "
                                       '(("yes" ?y "run it once")
                                         ("always" ?a "allow this exact call in this session")
                                         ("no" ?n "deny it")))
                     ("yes" "approve")
                     ("always" "always")
                     (_ (concat "deny " (read-string "Reason (optional): "))))))))

;;;; The chat buffer

(defvar-local ellie--stream nil "The process that reads chat.raw.")
(defvar-local ellie--end nil "Where the conversation ends and the input area begins.")
(defvar-local ellie--block nil "The open block: its type, detail, start and lines so far.")
(defvar-local ellie--partial "" "The text after the stream's last newline.")
(defvar-local ellie--shown 0 "How many characters of that unfinished line are shown.")
(defvar-local ellie--in-fence nil "Whether the reply is inside fenced code.")
(defvar-local ellie--answer nil "Where the reply starts, if it is the last block.")
(defvar-local ellie--calls nil "Where the results of the running calls belong, in order.")
(defvar-local ellie--stats "" "The agent's stats file.")

(defconst ellie--input-mark "\n> ")

(defvar ellie-chat-mode-map
  (let ((map (make-sparse-keymap)))
    (pcase-dolist (`(,key . ,command)
                   '(("RET" . ellie-send) ("S-<return>" . newline) ("C-j" . newline)
                     ("C-c C-c" . ellie-stop) ("C-c C-b" . ellie-bypass)
                     ("C-c C-s" . ellie-switch) ("C-c C-n" . ellie-new)))
      (define-key map (kbd key) command))
    map))

(define-derived-mode ellie-chat-mode nil "Ellie"
  "A conversation with an agent.  Type at the end; /VERB is a command, as in /help."
  (setq header-line-format '(:eval (ellie--header)) word-wrap t truncate-lines nil)
  (setq-local truncate-partial-width-windows nil scroll-conservatively 101)
  (insert (propertize ellie--input-mark 'face 'ellie-user 'read-only t 'field 'mark
                      'front-sticky '(read-only) 'rear-nonsticky t))
  (setq ellie--end (copy-marker (point-min) t))
  (add-hook 'kill-buffer-hook #'ellie--forget nil t))

(defun ellie-send ()
  "Send what has been typed at the end of the chat.  It stays there if refused."
  (interactive)
  (let ((start (+ ellie--end (length ellie--input-mark))))
    (when (>= (point) start)
      (ellie-prompt (buffer-substring-no-properties start (point-max)))
      (delete-region start (point-max)))
    (goto-char (point-max))))

(defun ellie--chats ()
  "The chat buffers."
  (cl-remove-if-not (lambda (buffer) (buffer-local-value 'ellie--agent buffer)) (buffer-list)))

(defun ellie--show (agent)
  "Show the chat of AGENT, and make it the current one."
  (let ((chat (cl-find (ellie--agent-id agent) (ellie--chats) :test #'equal
                       :key (lambda (chat) (ellie--agent-id (buffer-local-value 'ellie--agent chat))))))
    (pop-to-buffer (or chat (generate-new-buffer "*ellie*"))
                   (and ellie--agent '(display-buffer-same-window)))
    (unless chat (ellie-chat-mode))
    (setq ellie--last-agent agent)
    (ellie--adopt agent)
    (ellie--watch)))

(defun ellie--adopt (agent)
  "Bring this chat up to date with AGENT, and read its stream if nothing does."
  (setq ellie--agent agent default-directory (file-name-as-directory (ellie--agent-cwd agent)))
  (rename-buffer (format "*ellie %s*" (ellie--label agent)) t)
  (let ((chat (current-buffer)))
    (ellie--fetch "read" (ellie--path "stats")
                  (lambda (ok stats)
                    (when (and ok (buffer-live-p chat))
                      (with-current-buffer chat (setq ellie--stats stats) (force-mode-line-update)))))
    (unless (process-live-p ellie--stream)
      (ellie--cancel ellie--stream)
      (with-silent-modifications (delete-region (point-min) ellie--end))
      (setq ellie--block nil ellie--partial "" ellie--shown 0 ellie--calls nil ellie--answer nil)
      (setq ellie--stream
            (ellie--spawn "read" (ellie--path "chat.raw")
                          (lambda (text) (with-current-buffer chat (ellie--receive text)))
                          #'ignore)))))

(defun ellie--header ()
  "The header line: who, doing what, at what cost."
  (let* ((state (ellie--agent-state ellie--agent))
         (context (ellie--field "context_tokens" ellie--stats))
         (cost (ellie--field "cost_usd" ellie--stats))
         (parts (list (propertize (ellie--label ellie--agent) 'face 'bold)
                      (pcase state
                        ("idle" state)
                        ("approval" (propertize "approval: C-c C-b" 'face 'warning))
                        ((or "offline" "killed") (propertize state 'face 'error))
                        (_ (propertize state 'face 'success)))
                      (ellie--agent-model ellie--agent)
                      (and context (format "%.1fk context" (/ (string-to-number context) 1000.0)))
                      (and cost (format "$%.4f" (string-to-number cost))))))
    (string-replace "%" "%%" (concat " " (string-join (remove "" (remq nil parts)) " · ")))))

;;;; Drawing chat.raw

(defun ellie--receive (text)
  "Draw TEXT, the next piece of chat.raw."
  (let ((lines (split-string (concat ellie--partial text) "\n"))
        (case-fold-search nil))
    (with-silent-modifications
      (save-excursion
        (goto-char ellie--end)
        (delete-char (- ellie--shown))
        (setq ellie--partial (car (last lines)) ellie--shown 0)
        (mapc #'ellie--line (butlast lines))
        (when (and (equal (car ellie--block) "assistant")
                   (not (string-match-p "\\`\\\\*\\(\\[\\|\\'\\)" ellie--partial)))
          (ellie--insert ellie--partial)
          (setq ellie--shown (length ellie--partial)))))
    ;; What it recorded of the input area is at positions that have just moved.
    (setq buffer-undo-list nil)))

(defun ellie--insert (text &optional face)
  "Insert TEXT as part of the conversation, in FACE."
  (let ((start (point)))
    (insert (propertize text 'read-only t 'front-sticky '(read-only)))
    (when face (add-face-text-property start (point) face t))))

(defun ellie--line (line)
  "Take in LINE of chat.raw."
  (if (string-match "\\`\\[\\[\\[\\([a-z]+\\)\\(?::\\(.*\\)\\)?]]]\\'" line)
      (let ((type (match-string 1 line)) (detail (match-string 2 line)))
        (when ellie--block (apply #'ellie--close ellie--block))
        (setq ellie--block (and (not (equal type "end")) (list type detail (point) nil))
              ellie--in-fence nil))
    (when (string-match-p "\\`\\\\+\\[\\[\\[" line) (setq line (substring line 1)))
    (cond ((equal (car ellie--block) "assistant") (ellie--reply-line line))
          (ellie--block (push line (nth 3 ellie--block))))))

(defun ellie--reply-line (line)
  "Insert LINE of a reply, with its Markdown in faces."
  (let ((start (point)) (is-fence (string-match-p "\\` *```" line)))
    (when is-fence (setq ellie--in-fence (not ellie--in-fence)))
    (ellie--insert (concat line "\n") (cond (is-fence 'shadow) (ellie--in-fence 'ellie-code)
                                            ((string-match-p "\\`#+ " line) 'bold)))
    (unless (or is-fence ellie--in-fence)
      (save-excursion
        (goto-char start)
        (while (re-search-forward "\\(`[^`\n]+`\\)\\|\\*\\*[^*\n]+\\*\\*" (line-end-position) t)
          (add-face-text-property (match-beginning 0) (match-end 0)
                                  (if (match-beginning 1) 'ellie-code 'bold)))))))

(defun ellie--close (type detail start reversed-lines)
  "Finish a block of TYPE and DETAIL, begun at START, that has REVERSED-LINES."
  (let* ((lines (reverse reversed-lines))
         (text (concat (string-join lines "\n") "\n")))
    (pcase type
      ("assistant")
      ((or "user" "exec") (ellie--insert (concat (if (bobp) "" "\n") "> " text "\n") 'ellie-user))
      ("call" (ellie--insert (concat "• " detail " ") 'ellie-code)
       (ellie--insert (concat (ellie--gist text) "\n"))
       (setq ellie--calls (append ellie--calls (list (copy-marker (1- (point)))))))
      ("tool" (when ellie--calls (goto-char (1+ (pop ellie--calls))))
       (ellie--result lines)
       (goto-char ellie--end)
       (unless ellie--calls (ellie--insert "\n")))
      ("retry" (delete-region (or ellie--answer (point)) (point))
       (ellie--insert text 'warning))
      ("error" (ellie--insert text 'error))
      ("usage" (setq ellie--calls nil))
      (_ (ellie--insert text 'shadow)))
    (setq ellie--answer (and (equal type "assistant") start))))

(defun ellie--gist (arguments)
  "The one of a call's JSON ARGUMENTS that says most, on one line."
  (let* ((fields (ignore-errors (json-parse-string arguments)))
         (gist (and (hash-table-p fields)
                    (cl-find-if #'stringp (mapcar (lambda (key) (gethash key fields))
                                                  '("command" "pattern" "path" "prompt" "name"))))))
    (truncate-string-to-width (string-replace "\n" " " (or gist (string-trim arguments))) 200 nil nil t)))

(defun ellie--result (fenced)
  "Insert the FENCED lines of a tool's output, with all but the first few folded."
  (let* ((is-diff (string-suffix-p "`diff" (or (car fenced) "")))
         (lines (butlast (cdr fenced)))
         (draw (lambda (line)
                 (propertize (concat "  " line "\n") 'face
                             (cond ((string-prefix-p "error: " line) 'error)
                                   ((string-match-p "\\`\\(---\\|\\+\\+\\+\\) " line) 'shadow)
                                   ((and is-diff (string-prefix-p "+" line)) 'diff-added)
                                   ((and is-diff (string-prefix-p "-" line)) 'diff-removed)
                                   (t 'shadow)))))
         (rest (nthcdr (if is-diff 40 4) lines)))
    (ellie--insert (mapconcat draw (butlast lines (length rest)) ""))
    (when rest
      (ellie--insert "  ")
      (let ((start (point)))
        (ellie--insert (format "%d more lines\n" (length rest)))
        (make-text-button start (1- (point)) 'follow-link t 'action
                          (lambda (button)
                            (goto-char button)
                            (forward-line 0)
                            (with-silent-modifications
                              (delete-region (point) (line-beginning-position 2))
                              (save-excursion (ellie--insert (mapconcat draw rest ""))))))))))

;;;; Following the daemon's events

(defvar ellie--events nil "The process that reads eventwait for all chats.")
(defvar ellie--refreshing nil "The process that reads session/idx.")
(defvar ellie--timer nil "The coming refresh, if there is one.")

(defun ellie--watch ()
  "Follow the daemon's events, if nothing does yet."
  (unless (process-live-p ellie--events)
    (setq ellie--events (ellie--spawn "read" "eventwait" #'ellie--on-events
                                      (lambda (_) (ellie--refresh-after 0)))))
  ;; The client cannot say when it is listening, and something may change before it is.
  (ellie--refresh-after 0.5))

(defun ellie--on-events (text)
  "Act on TEXT from eventwait."
  (when (string-match "\\.pending \\(.*\\)" text)
    (message "%s asks to run outside the sandbox: %s" (match-string 1 text)
             (substitute-command-keys "\\[ellie-bypass]")))
  (ellie--refresh-after 0.05))

(defun ellie--refresh-after (seconds)
  "Refresh every chat in SECONDS, unless that is about to happen."
  (unless ellie--timer (setq ellie--timer (run-with-timer seconds nil #'ellie--refresh))))

(defun ellie--refresh ()
  "Ask for the state of every agent.  Emacs does not wait for the answer."
  (setq ellie--timer nil)
  (if (process-live-p ellie--refreshing)
      (ellie--refresh-after 0.05)
    (setq ellie--refreshing (ellie--fetch "read" "session/idx" #'ellie--update))))

(defun ellie--update (ok index)
  "Bring every chat up to date with INDEX.  Unless OK, try again shortly."
  (dolist (chat (ellie--chats))
    (with-current-buffer chat
      (let ((agent (and ok (cl-find (ellie--agent-id ellie--agent) (ellie--parse-agents index)
                                    :key #'ellie--agent-id :test #'equal))))
        (if agent (ellie--adopt agent)
          (setf (ellie--agent-state ellie--agent) (if ok "killed" "offline"))))
      (force-mode-line-update)))
  (cond ((null (ellie--chats)))
        ((not ok) (ellie--refresh-after 2))
        ((not (process-live-p ellie--events)) (ellie--watch))))

(defun ellie--forget ()
  "End this chat's stream, and the events with the last chat."
  (ellie--cancel ellie--stream)
  (unless (cdr (ellie--chats)) (ellie--cancel ellie--events)))

;;;; Ghost text

(defvar ellie--ghost nil "The overlay that shows a suggestion.")
(defvar ellie--ghost-request nil "The process that asks for one.")
(defvar ellie--ghost-timer nil "Runs out when typing pauses.")

(defvar ellie-ghost-map
  (let ((map (make-sparse-keymap)))
    (define-key map (kbd "TAB") #'ellie-accept)
    (define-key map (kbd "<tab>") #'ellie-accept)
    map)
  "The keys that work while a suggestion shows.")

;;;###autoload
(defun ellie-complete ()
  "Suggest code at point.  TAB takes the suggestion, and any other key drops it."
  (interactive)
  (ellie--dismiss)
  (let* ((place (point-marker))
         (around (lambda (distance)
                   (buffer-substring-no-properties
                    (point) (max (point-min) (min (point-max) (+ (point) distance))))))
         (request (json-serialize (list :prefix (funcall around -4000) :suffix (funcall around 1000)
                                        :file (or buffer-file-name (buffer-name))))))
    (add-hook 'pre-command-hook #'ellie--dismiss)
    (setq ellie--ghost-request
          (ellie--fetch "rdwr" "complete"
                        (lambda (ok reply)
                          (if ok (ellie--suggest reply place) (message "%s" (string-trim reply))))))
    (process-send-string ellie--ghost-request request)
    (process-send-eof ellie--ghost-request)))

(defun ellie--suggest (code place)
  "Show CODE at PLACE, if point is still there."
  (when (and (not (string-blank-p code)) (eq (marker-buffer place) (window-buffer))
             (= place (window-point)))
    (let ((shown (propertize code 'face 'ellie-ghost)))
      (put-text-property 0 1 'cursor t shown)
      (setq ellie--ghost (make-overlay place place (marker-buffer place)))
      (overlay-put ellie--ghost 'after-string shown)
      (overlay-put ellie--ghost 'exit (set-transient-map ellie-ghost-map)))))

(defun ellie-accept ()
  "Insert the suggestion that shows."
  (interactive)
  (let ((code (overlay-get (or ellie--ghost (user-error "No suggestion")) 'after-string)))
    (let (this-command) (ellie--dismiss))
    (insert (substring-no-properties code))))

(defun ellie--dismiss ()
  "Drop the suggestion and any request for one, unless it is being taken."
  (unless (eq this-command 'ellie-accept)
    (remove-hook 'pre-command-hook #'ellie--dismiss)
    (ellie--cancel ellie--ghost-request)
    (when ellie--ghost-timer (cancel-timer ellie--ghost-timer))
    (when ellie--ghost
      (funcall (overlay-get ellie--ghost 'exit))
      (delete-overlay ellie--ghost))
    (setq ellie--ghost nil ellie--ghost-request nil ellie--ghost-timer nil)))

(defun ellie--typed ()
  "Ask for a suggestion if typing pauses here."
  (ellie--dismiss)
  (add-hook 'pre-command-hook #'ellie--dismiss)
  (setq ellie--ghost-timer (run-with-timer ellie-ghost-delay nil #'ellie-complete)))

;;;###autoload
(define-minor-mode ellie-ghost-mode
  "Suggest code whenever typing pauses.  The text around point goes to the model."
  :lighter " Ghost"
  (if ellie-ghost-mode
      (add-hook 'post-self-insert-hook #'ellie--typed nil t)
    (remove-hook 'post-self-insert-hook #'ellie--typed t)
    (ellie--dismiss)))

(provide 'ellie)

;;; ellie.el ends here
