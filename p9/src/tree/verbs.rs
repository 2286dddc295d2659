//! The verbs of a `ctl` file, as a table.

use base::text::{self, first_word};

use super::{Answer, Reply, Request, Scope};
use crate::{Error, Result};

/// Every table also answers `help`.
pub struct Verbs<S: Scope>(pub &'static [Verb<S>]);

pub struct Verb<S: Scope> {
    usage: &'static str,
    help: &'static str,
    rule: S::Rule,
    run: Answer<S>,
    takes_rest: bool,
}

impl<S: Scope> Verb<S> {
    /// `usage` is the verb and its argument, in brackets if it is optional: `fork [NAME]`. A
    /// missing or needless argument is refused before `run`.
    pub const fn new(
        usage: &'static str,
        help: &'static str,
        rule: S::Rule,
        run: Answer<S>,
    ) -> Self {
        Self { usage, help, rule, run, takes_rest: false }
    }

    /// Its argument is all the rest of the request, and not only of the line.
    pub const fn taking_rest(self) -> Self {
        Self { takes_rest: true, ..self }
    }

    fn name(&self) -> &'static str {
        first_word(self.usage).0
    }
}

impl<S: Scope> Verbs<S> {
    /// Whether `command` starts with one of these verbs.
    pub fn knows(&self, command: &str) -> bool {
        self.names().any(|name| name == first_word(command).0)
    }

    /// Runs a command a line, each once the one before has given its whole answer.
    pub fn run(&'static self, scope: &S, commands: &str) -> Reply {
        let (scope, commands) = (scope.clone(), commands.to_owned());
        let (mut left, mut answer) = (commands.len(), Reply::default());
        Reply::stream(move |request| {
            loop {
                let piece = answer.read(usize::MAX, request)?;
                let rest = commands[commands.len() - left..].trim_start();
                if !piece.is_empty() || rest.is_empty() {
                    return Ok(piece);
                }
                (answer, left) = self.run_first(&scope, rest, request)?;
            }
        })
    }

    /// Gives the first command's answer, and how much of `commands` is left.
    fn run_first(
        &self,
        scope: &S,
        commands: &str,
        request: &Request<'_>,
    ) -> Result<(Reply, usize)> {
        let (line, later) = commands.split_once('\n').unwrap_or((commands, ""));
        let name = first_word(line).0;
        if name == "help" {
            let lines = self.0.iter().map(|verb| format!("{}\t{}\n", verb.usage, verb.help));
            return Ok((Reply::text(lines.collect::<String>() + "help\tthis list\n"), later.len()));
        }
        let Some(verb) = self.0.iter().find(|verb| verb.name() == name) else {
            return Err(Error::Refused(text::unknown("command", name, self.names())));
        };
        if !scope.allows(verb.rule) {
            return Err(Error::Denied);
        }
        let (command, later) = if verb.takes_rest { (commands, "") } else { (line, later) };
        let (argument, wanted) = (first_word(command).1, first_word(verb.usage).1);
        if argument.is_empty() != wanted.is_empty() && !wanted.starts_with('[') {
            return Err(Error::refused(format_args!("usage: {}", verb.usage)));
        }
        Ok(((verb.run)(scope, argument, request)?, later.len()))
    }

    fn names(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().map(Verb::name).chain(["help"])
    }
}
