//! backends.conf as people save it, and with the mistakes that they make.

use support::provider::{Provider, Reply};

use crate::rig::*;

const CLEAN: &str = "default = local\n\n[other]\ntype = ollama\nurl = 127.0.0.1:0\n\n\
    [local]\ntype = openai\nurl = URL/v1\nkey = sk-1#2\nmodel = qwen3:8b\ncontext = 32000\nheader.X-Team = a b\n";

fn rig() -> (Rig, String) {
    let rig = Rig::with("openai", "", Provider::start(|_| Reply::text("ok")));
    let origin = rig.provider.url().replace("/v1", "");
    (rig, origin)
}

#[test]
fn saved_variants_read_like_the_clean_file() {
    let (rig, origin) = rig();
    let changes = [
        ("", ""),
        ("\n", "\r\n"),
        ("\n", "\r"),
        ("\n", "  \n\n\t"),
        ("\n", " # note\n; another\n"),
        (" = ", "="),
        (" = ", ": "),
        (" = ", "\u{a0}=\t"),
        ("default", "\u{feff}DEFAULT"),
        ("[local]", "[ \"Local\" ]  ; mine"),
        ("type = openai", "Type = OpenAI"),
        ("qwen3:8b", "\"qwen3:8b\" # quoted"),
        ("qwen3:8b", "“qwen3:8b”"),
        ("sk-1#2", "'Bearer sk-1#2'"),
        ("32000", "32,000"),
        ("32000", "32K\ntimeout = 90s\nmaxConcurrent = 4\nprice_in ="),
        ("URL/v1", "URL"),
        ("URL/v1", "URL/"),
        ("URL/v1", "URL/v1/"),
        ("URL/v1", "URL/v1/chat/completions"),
        ("URL/v1", origin.trim_start_matches("http://")),
        ("URL/v1", &origin.replace("http://127.0.0.1", "HTTP://localhost")),
    ];
    let mut files = Vec::from(
        changes.map(|(from, to)| CLEAN.replace(from, to).replace("URL", &origin).into_bytes()),
    );
    let clean = CLEAN.replace("URL", &origin);
    files.push(format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect());
    files.push((clean.replace("default = local", "") + "default = local").into());
    for file in files {
        rig.configure(&file);
        let shown = String::from_utf8_lossy(&file);
        assert_eq!(rig.hello().as_deref(), Ok("ok"), "{shown}");
        let request = rig.last();
        let read = (
            &*request.path,
            &*request.model,
            request.header("authorization"),
            request.header("x-team"),
        );
        assert_eq!(
            read,
            ("/v1/chat/completions", "qwen3:8b", Some("Bearer sk-1#2"), Some("a b")),
            "{shown}"
        );
        assert_eq!(rig.model().unwrap().context_limit(), Some(32_000), "{shown}");
        assert_eq!(rig.backends.list().unwrap().len(), 2, "{shown}");
    }
}

#[test]
fn a_mistake_gives_its_line_and_cause_and_spoils_only_its_entry() {
    let (rig, origin) = rig();
    let cases = [
        ("modle = x", "14: unknown key modle; did you mean model?"),
        ("api_key = hush", "14: unknown key api_key; did you mean key?"),
        ("sk-hush", "14: expected key = value"),
        ("sk-hush-hush-hush-hush-hush==", "14: expected key = value"),
        ("model = other", "14: this key has another value on line 11"),
        ("key_env = KEY", "14: give only one of key, key_env and key_cmd"),
        ("price_in = 0,5", "14: price_in must be dollars, such as 0.25, not 0,5"),
        ("price_in = 1", "7: [local] needs both price_in and price_out"),
        ("timeout = soon", "14: timeout must be a number of seconds"),
        ("compaction_model = \"small", "14: a quote is not closed"),
        ("token_url = ftp://host", "14: token_url must start with http"),
        ("header.Bad Name = x", "14: this is not the name of an HTTP header"),
        ("[local]", "14: [local] is already on line 7"),
    ];
    for (line, cause) in cases {
        rig.configure(CLEAN.replace("URL", &origin) + line);
        let error = rig.hello().unwrap_err();
        assert_has(&error, &["configuration: ", &format!("backends.conf:{cause}")]);
        assert!(!error.message.contains("hush"), "{error}");
        assert_eq!(rig.backends.named(Some("other")).unwrap().kind, "ollama");
    }
}

#[test]
fn a_default_that_cannot_be_found_is_never_guessed() {
    let (rig, origin) = rig();
    let cases = [
        ("default = local", "default = locl", "1: unknown backend locl; did you mean local?"),
        ("default = local", "model = x", "1: only `default` may come before"),
        ("[local]", "[local", "7: expected [NAME]"),
        ("type = openai", "type = opnai", "8: unknown type opnai"),
        ("type = openai", "", "7: [local] has no type"),
        ("URL/v1", "http://127.0.0.1:80a", "9: url is not a URL"),
        ("32000", "32.000", "12: context must be tokens"),
        ("key = sk-1#2", "key = $KEY", "10: to name a variable, use key_env"),
        ("key = sk-1#2", "key_env = sk-1", "10: key_env takes the name of a variable"),
    ];
    for (from, to, cause) in cases {
        rig.configure(CLEAN.replace(from, to).replace("URL", &origin));
        assert_has(rig.hello().unwrap_err(), &[&format!("backends.conf:{cause}")]);
    }
}

#[test]
fn every_type_takes_its_url_with_or_without_the_version() {
    let (rig, origin) = rig();
    for (kind, rest) in
        FORMATS.into_iter().flat_map(|kind| ["", "/", "/v1", "/v1/"].map(|rest| (kind, rest)))
    {
        rig.configure(format!("[{kind}]\nurl = {origin}{rest}\nkey = k"));
        assert_eq!(rig.hello().as_deref(), Ok("ok"), "{kind} {rest}");
    }
}

#[test]
fn a_base_that_is_not_found_is_tried_with_the_version_and_then_remembered() {
    let (rig, origin) = rig();
    let whole = [delta(serde_json::json!({"content": "ok"})), finish("stop")];
    rig.provider
        .on_other(move |request| request.path.starts_with("/gate/v1/").then(|| sse(&whole)));
    rig.configure(format!(
        "[openai]\nurl = {}/gate?version=2\nmodel = m\ncontext = 9000",
        origin.replace("//", "//me:p%40ss@")
    ));
    assert_eq!([rig.hello(), rig.hello()].map(Result::unwrap), ["ok"; 2]);
    let requests = rig.provider.other_requests();
    let paths = requests
        .iter()
        .map(|request| request.path.strip_suffix("/chat/completions?version=2").unwrap());
    assert_eq!(Vec::from_iter(paths), ["/gate", "/gate/v1", "/gate/v1"]);
    assert_eq!(requests[0].header("authorization"), Some("Basic bWU6cEBzcw=="));
}
