//! The handlers of an agent's files, and of its processes'.

use std::time::Instant;

use base::fields;
use p9::Result;
use p9::tree::{Reply, Request, WAIT_LIMIT};

use super::view::{AgentView, ProcessView};
use super::{done, line, verbs};
use crate::agent::{Agent, Follower, Stats, Ticket};
use crate::error::Error;

pub fn prompt(view: &AgentView, text: &str, request: &Request<'_>) -> Result<Reply> {
    if let Some(command) = command_in(view, text) {
        return run_in_chat(view, command, request).map(Reply::text);
    }
    let wait = if request.is_read() { view.caller().wait_for(&view.agent)? } else { None };
    Ok(awaiting(submit(view, text, request)?).holding(wait))
}

/// A full queue takes no prompt, but `/stop` must still get through.
pub fn admit_prompt(view: &AgentView, start: &str) -> Result<()> {
    if command_in(view, start).is_some() { Ok(()) } else { Ok(view.agent.check_room()?) }
}

pub fn awaiting(ticket: Ticket) -> Reply {
    Reply::later(move |request| Ok(ticket.wait(&request.waiting()?)?))
}

pub fn submit(view: &AgentView, text: &str, request: &Request<'_>) -> Result<Ticket> {
    let sender = view.caller().as_sender(view.session(), &view.agent);
    deliver(view, text, request, || view.agent.submit(text, sender))
}

pub fn feed(view: &AgentView, text: &str, request: &Request<'_>) -> Result<()> {
    let sender = view.caller().as_sender(view.session(), &view.agent);
    deliver(view, text, request, || view.agent.feed(text, sender))
}

/// A writer that only writes may never see a refusal, so the chat gets it too.
fn deliver<T>(
    view: &AgentView,
    text: &str,
    request: &Request<'_>,
    queue: impl FnOnce() -> Result<T, Error>,
) -> Result<T> {
    let fits = if Agent::is_long(text) {
        view.agent.check_fits(text, &request.waiting()?)
    } else {
        Ok(())
    };
    Ok(fits.and_then(|()| queue()).inspect_err(|error| {
        if !request.is_read() {
            view.agent.chat.say("error", format_args!("a prompt was refused: {error}"));
        }
    })?)
}

/// What an agent writes is always text.
fn command_in<'a>(view: &AgentView, text: &'a str) -> Option<&'a str> {
    text.strip_prefix('/')
        .filter(|command| view.caller().agent().is_none() && verbs::AGENT.knows(command))
}

fn run_in_chat(view: &AgentView, command: &str, request: &Request<'_>) -> Result<Vec<u8>> {
    view.agent.chat.say("exec", format_args!("/{}", command.trim_end()));
    let answer = verbs::AGENT.run(view, command).read_to_end(request);
    match &answer {
        Ok(answer) if answer.is_empty() => {}
        Ok(answer) => view.agent.chat.say("info", String::from_utf8_lossy(answer)),
        Err(error) => view.agent.chat.say("error", error),
    }
    answer
}

pub fn await_feed(view: &AgentView) -> Result<Reply> {
    let (view, mark) = (view.clone(), view.agent.feed_mark());
    Ok(Reply::later(move |request| {
        let value =
            view.agent.await_feed(mark, Instant::now() + WAIT_LIMIT, &request.waiting()?)?;
        value.map_or(Ok(String::new()), line)
    }))
}

pub fn await_state(view: &AgentView) -> Result<Reply> {
    let (view, seen) = (view.clone(), view.agent.activity().1);
    Ok(Reply::later(move |request| {
        line(view.agent.await_activity(seen, Instant::now() + WAIT_LIMIT, &request.waiting()?)?)
    }))
}

pub fn follow(mut follower: Follower) -> Reply {
    Reply::stream(move |request| match follower.read_now()? {
        piece if piece.is_empty() => Ok(follower.read(&request.waiting()?)?),
        piece => Ok(piece),
    })
}

/// Every setting, in the order of `cfg`.
pub fn pairs(view: &AgentView) -> Result<Vec<(&'static str, String)>> {
    let (folder, overrides) =
        view.agent.state(|state| (state.folder.path().to_owned(), state.settings.clone()));
    let settings = overrides.resolve()?;
    let (backend, model) = settings.choice(&view.session().runtime.backends);
    let first = [
        ("backend", backend),
        ("model", model),
        ("agent", overrides.profile().to_owned()),
        ("cwd", folder),
    ];
    Ok(first.into_iter().chain(settings.pairs()).collect())
}

pub fn settings(view: &AgentView, _: &Request<'_>) -> Result<String> {
    Ok(pairs(view)?
        .iter()
        .map(|(key, value)| format!("{key}={}\n", fields::quote(value)))
        .collect())
}

pub fn configure(view: &AgentView, text: &str, request: &Request<'_>) -> Result<Reply> {
    done(view.session().configure(&view.agent, text, &request.waiting()?))
}

pub fn stats(view: &AgentView, _: &Request<'_>) -> Result<String> {
    let Stats { own: mut totals, below, context_tokens, context_limit } =
        view.agent.state(|state| state.stats);
    totals += below;
    let context_limit = context_limit.map(|limit| limit.to_string()).unwrap_or_default();
    let (totals, queued) = (totals.lines(), view.agent.queued());
    Ok(format!(
        "{totals}context_tokens={context_tokens}\ncontext_limit={context_limit}\nqueued={queued}\n"
    ))
}

pub fn kill(view: &AgentView, request: &Request<'_>) -> Result<()> {
    request.waiting()?;
    Ok(view.session().kill(&view.agent)?)
}

pub fn process_output(view: &ProcessView) -> Result<Reply> {
    let (view, mut position) = (view.clone(), 0);
    Ok(Reply::stream(move |request| {
        let host = &view.parent.session().host;
        Ok(host
            .process_output(view.number, &mut position, &request.waiting()?)
            .map_err(Error::from)?)
    }))
}

pub fn process_wait(view: &ProcessView) -> Result<Reply> {
    let view = view.clone();
    Ok(Reply::later(move |request| {
        let status = view.parent.session().host.process_wait(view.number, &request.waiting()?);
        line(status.map_err(Error::from)?.trim_end())
    }))
}

pub fn process_status(view: &ProcessView, _: &Request<'_>) -> Result<String> {
    Ok(view.parent.session().host.process_status(view.number).map_err(Error::from)?)
}

pub fn process_control(view: &ProcessView, commands: &str, request: &Request<'_>) -> Result<Reply> {
    let (host, cancel) = (&view.parent.session().host, request.waiting()?);
    done(host.process_control(view.number, commands, &cancel).map_err(Error::from))
}
