//! Holds a call that the owner let out of the sandbox to the path that the owner was shown.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::{env, io};

use base::places;
use landlock::{
    ABI, Access, AccessFs, PathBeneath, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
};
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};

use crate::{At, Error, Result};

pub fn is_bypass() -> bool {
    places::variable("OLLIE_AGENT_ID").is_some() && nix::sys::prctl::get_no_new_privs() != Ok(true)
}

/// Under bypass, refuses a path with a link in it: the agent may have made that link, to anywhere.
/// One that is slipped in after this check cannot lead out of the path's folder.
pub fn hold_to(path: &Path) -> Result<()> {
    if !is_bypass() {
        return Ok(());
    }
    let whole = past_system_links(&env::current_dir().at(path)?.join(path));
    for step in whole.ancestors() {
        let how = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC);
        match openat2(AT_FDCWD, step, how.resolve(ResolveFlag::RESOLVE_NO_SYMLINKS)) {
            Ok(folder) => return confine(folder).map_err(io::Error::other).at(path),
            Err(Errno::ENOENT | Errno::ENOTDIR) => {}
            Err(Errno::ELOOP) => {
                return Err(Error::Refused(format!(
                    "{} has a symbolic link in it; with bypass, give the path that it leads to",
                    path.display()
                )));
            }
            Err(errno) => return Err(errno).at(path),
        }
    }
    Err(Errno::ENOENT).at(path)
}

/// Follows the links that no agent can have made: those that lead to home, and those in `/`.
fn past_system_links(path: &Path) -> PathBuf {
    let starts = [places::home(), path.iter().take(2).collect()];
    let follow = |start: &PathBuf| {
        let rest = path.strip_prefix(start).ok()?;
        Some(start.canonicalize().ok()?.join(rest))
    };
    starts.iter().find_map(follow).unwrap_or_else(|| path.to_owned())
}

fn confine(folder: OwnedFd) -> std::result::Result<(), RulesetError> {
    let all = AccessFs::from_all(ABI::V3);
    let ruleset = Ruleset::default().handle_access(all)?.create()?;
    ruleset.add_rule(PathBeneath::new(folder, all))?.restrict_self().map(drop)
}
