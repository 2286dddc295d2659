//! The conversation as people read it: one file of blocks, which readers follow from disk.

mod markup;

use std::fmt::{Arguments, Display};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base::{Cancel, Monitor, files};

use self::markup::{END, Escaper, Stripper};
use crate::error::{Error, Result};

const LOG_SIZE: u64 = 64 << 10;
const READ_SIZE: u64 = 16 << 10;

pub struct Chat {
    path: PathBuf,
    writer: Monitor<Writer>,
}

#[derive(Default)]
struct Writer {
    length: u64,
    /// The block that a model's text is streaming into.
    streaming: Option<(File, Escaper)>,
    /// False after a start or a failed write, when the file may end inside a block.
    is_tidy: bool,
    is_closed: bool,
}

/// A reader's place in a chat.
pub struct Follower {
    chat: Arc<Chat>,
    file: File,
    position: u64,
    /// Without one, the blocks are left in.
    stripper: Option<Stripper>,
}

impl Chat {
    pub fn open(path: PathBuf) -> Arc<Self> {
        let length = path.metadata().map_or(0, |metadata| metadata.len());
        Arc::new(Self { path, writer: Monitor::new(Writer { length, ..Writer::default() }) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn length(&self) -> u64 {
        self.writer.with(|writer| writer.length)
    }

    /// Adds a whole block. `kind` is its type and detail, which must be one plain word.
    pub fn say(&self, kind: &str, text: impl Display) {
        let (mut block, mut escaper) = (format!("[[[{kind}]]]\n"), Escaper::default());
        escaper.push(&text.to_string(), &mut block);
        escaper.finish(&mut block);
        self.write(|writer| {
            let file = writer.between_blocks(&self.path)?;
            writer.append(&file, &block)
        });
    }

    pub fn say_output(&self, tool: &str, language: &str, output: &str) {
        self.say(&format!("tool:{tool}"), markup::fenced(output, language));
    }

    /// Adds to the block that is streaming, which is opened as `kind` if there is none.
    pub fn stream(&self, kind: Arguments<'_>, text: &str) {
        self.write(|writer| {
            let (mut piece, (file, mut escaper)) = match writer.streaming.take() {
                Some(streaming) => (String::new(), streaming),
                None => (
                    format!("[[[{kind}]]]\n"),
                    (writer.between_blocks(&self.path)?, Escaper::default()),
                ),
            };
            escaper.push(text, &mut piece);
            writer.append(&file, &piece)?;
            writer.streaming = Some((file, escaper));
            Ok(())
        });
    }

    pub fn end_stream(&self) {
        self.write(|writer| writer.end_stream().map(drop));
    }

    /// No more will be written, so followers come to an end.
    pub fn close(&self) {
        self.writer.update(|writer| (writer.is_closed, writer.streaming) = (true, None));
    }

    pub fn follow_raw(self: &Arc<Self>) -> Result<Follower> {
        // Under the lock, or this could make the file again after it has been archived.
        let file = self.writer.with(|writer| (!writer.is_closed).then(|| open(&self.path)));
        let file = file.ok_or(Error::Gone)?.map_err(Error::at(&self.path))?;
        Ok(Follower { chat: Arc::clone(self), file, position: 0, stripper: None })
    }

    pub fn follow(self: &Arc<Self>) -> Result<Follower> {
        Ok(Follower { stripper: Some(Stripper::default()), ..self.follow_raw()? })
    }

    pub fn follow_live(self: &Arc<Self>) -> Result<Follower> {
        let mut follower = self.follow_raw()?;
        let end = self.length();
        follower.position = end.saturating_sub(1);
        let is_mid_line = follower.read_up_to(end)?.last().is_some_and(|byte| *byte != b'\n');
        Ok(Follower { stripper: Some(Stripper::starting(is_mid_line)), ..follower })
    }

    /// The end of the chat, with its blocks.
    pub fn log(self: &Arc<Self>) -> Result<String> {
        let (file, end) = (self.follow_raw()?.file, self.length());
        let mut bytes = vec![0; end.min(LOG_SIZE) as usize];
        file.read_exact_at(&mut bytes, end.saturating_sub(LOG_SIZE))
            .map_err(Error::at(&self.path))?;
        // A cut inside a line must not leave half a character, or text that now looks like a marker.
        let is_debris = |byte: &&u8| end > LOG_SIZE && matches!(byte, b'[' | 0x80..0xc0);
        let start = bytes.iter().take_while(is_debris).count();
        Ok(String::from_utf8_lossy(&bytes[start..]).into_owned())
    }

    /// The chat is for reading only; what must not be lost is in the journal, whose writes fail
    /// the turn. So a failure here is logged, and no more.
    fn write(&self, write: impl FnOnce(&mut Writer) -> io::Result<()>) {
        self.writer.update(|writer| {
            if !writer.is_closed
                && let Err(cause) = write(writer)
            {
                (writer.streaming, writer.is_tidy) = (None, false);
                log::warn!("{}", Error::at(&self.path)(cause));
            }
        });
    }
}

impl Writer {
    /// Gives the file, with any open block closed.
    fn between_blocks(&mut self, path: &Path) -> io::Result<File> {
        let file = self.end_stream()?.map_or_else(|| open(path), Ok)?;
        if !self.is_tidy && self.length > 0 {
            let closing = format!("\n{END}");
            let mut end = vec![0; self.length.min(closing.len() as u64) as usize];
            file.read_exact_at(&mut end, self.length.saturating_sub(closing.len() as u64))?;
            if end != closing.as_bytes() {
                self.append(&file, if end.ends_with(b"\n") { END } else { &closing })?;
            }
        }
        self.is_tidy = true;
        Ok(file)
    }

    fn end_stream(&mut self) -> io::Result<Option<File>> {
        let Some((file, escaper)) = self.streaming.take() else { return Ok(None) };
        let mut rest = String::new();
        escaper.finish(&mut rest);
        self.append(&file, &rest).map(|()| Some(file))
    }

    fn append(&mut self, file: &File, text: &str) -> io::Result<()> {
        file.write_all_at(text.as_bytes(), self.length)
            .inspect_err(|_| drop(file.set_len(self.length)))?;
        self.length += text.len() as u64;
        Ok(())
    }
}

impl Follower {
    /// The next piece that lies before `end`. Empty if there is none.
    pub fn read_up_to(&mut self, end: u64) -> Result<Vec<u8>> {
        while self.position < end {
            let mut raw = vec![0; (end - self.position).min(READ_SIZE) as usize];
            self.file.read_exact_at(&mut raw, self.position).map_err(Error::at(&self.chat.path))?;
            self.position += raw.len() as u64;
            let piece =
                if let Some(stripper) = &mut self.stripper { stripper.push(&raw) } else { raw };
            if !piece.is_empty() {
                return Ok(piece);
            }
        }
        Ok(Vec::new())
    }

    /// The next piece, if there is one already.
    pub fn read_now(&mut self) -> Result<Vec<u8>> {
        self.read_up_to(self.chat.length())
    }

    /// Waits for the next piece. Empty once the agent is gone.
    pub fn read(&mut self, cancel: &Cancel) -> Result<Vec<u8>> {
        loop {
            let has_news = |writer: &mut Writer| {
                (writer.length > self.position || writer.is_closed)
                    .then_some((writer.length, writer.is_closed))
            };
            let (end, is_closed) = self.chat.writer.wait(cancel, has_news)?;
            let piece = self.read_up_to(end)?;
            if !piece.is_empty() || is_closed {
                return Ok(piece);
            }
        }
    }
}

fn open(path: &Path) -> io::Result<File> {
    files::private().read(true).write(true).create(true).truncate(false).open(path)
}
