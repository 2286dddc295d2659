//! The handlers of a session's files.

use std::sync::Arc;

use p9::Result;
use p9::tree::{Reply, Request};

use super::view::SessionView;
use crate::agent::{Agent, Outcome, Sender};
use crate::error::Error;
use crate::session::{Birth, Session};

pub fn variables(view: &SessionView, _: &Request<'_>) -> Result<String> {
    Ok(view.session.variables().iter().map(|(name, value)| format!("{name}={value}\n")).collect())
}

pub fn kill(view: &SessionView, request: &Request<'_>) -> Result<()> {
    request.waiting()?;
    Ok(view.root.runtime.kill(&view.session)?)
}

pub fn new_agent(view: &SessionView, text: &str, request: &Request<'_>) -> Result<Reply> {
    let (birth, caller, cancel) = (Birth::parse(text)?, &view.root.caller, request.waiting()?);
    if birth.prompt.is_some() && !request.is_read() {
        return Err(p9::Error::refused("a sub-agent lasts only while its reply is read: use rdwr"));
    }
    let agent = view.session.create_agent(&birth, caller.agent(), &cancel)?;
    let Some(prompt) = &birth.prompt else { return Ok(Reply::line(agent.id)) };

    let sub_agent = SubAgent { session: Arc::clone(&view.session), agent };
    let wait = caller.wait_for(&sub_agent.agent)?;
    // Its task is what it was made for, and needs no mark of who sent it.
    let sender = Sender { name: None, ..caller.as_sender(&view.session, &sub_agent.agent) };
    let (ticket, agent) = (sub_agent.agent.submit(prompt, sender)?, Arc::clone(&sub_agent.agent));
    let reply = Reply::later(move |request| match ticket.wait(&request.waiting()?) {
        // There will be no agent left to ask for its summing-up.
        Err(Error::Turn(reason)) if agent.state(|state| state.outcome == Outcome::Limit) => {
            Err(p9::Error::refused(format!("{reason}\n{}", agent.last_reply()?).trim_end()))
        }
        reply => Ok(reply?),
    });
    Ok(reply.holding((sub_agent, wait)))
}

/// Removes the agent when it has replied, or when its caller has gone.
struct SubAgent {
    session: Arc<Session>,
    agent: Arc<Agent>,
}

impl Drop for SubAgent {
    fn drop(&mut self) {
        self.session.dismiss(&self.agent);
    }
}
