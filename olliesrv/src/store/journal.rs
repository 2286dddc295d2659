//! An append-only file of JSON lines that is read from its end.
//!
//! It holds no descriptor between uses: opening costs microseconds, and an idle agent costs none.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use base::files;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{VERSION, check_version, damaged, sync_names};
use crate::error::{Error, Result};

const BLOCK: usize = 2048;

pub struct Journal {
    path: PathBuf,
    /// Where the last whole record ends.
    length: u64,
    /// Whether a torn or refused record may lie beyond that.
    has_debris: bool,
    /// What is not to outlive the daemon is never synced.
    is_durable: bool,
    is_name_synced: bool,
}

/// The journal as it was at one moment. It stays readable whatever is appended or moved.
pub struct Reader {
    file: File,
    path: PathBuf,
    /// Where `buffer` starts. All after the buffer has been given out.
    start: u64,
    buffer: Vec<u8>,
}

impl Journal {
    /// Makes a journal that has the records of `origin`, if any, and then `record`. It appears
    /// whole or not at all.
    pub fn create(
        path: PathBuf,
        origin: Option<Reader>,
        record: &impl Serialize,
        is_durable: bool,
    ) -> Result<Self> {
        let draft = path.with_added_extension("new");
        let write = || -> io::Result<u64> {
            let mut file = files::private().write(true).create_new(true).open(&draft)?;
            let mut lines = Vec::new();
            match origin {
                Some(origin) => drop(io::copy(&mut origin.file.take(origin.start), &mut file)?),
                None => writeln!(lines, "{{\"version\":{VERSION}}}")?,
            }
            lines.extend(encode(std::slice::from_ref(record))?);
            file.write_all(&lines)?;
            fs::rename(&draft, &path)?;
            file.stream_position()
        };
        let length =
            write().inspect_err(|_| drop(fs::remove_file(&draft))).map_err(Error::at(&path))?;
        Ok(Self { path, length, has_debris: false, is_durable, is_name_synced: false })
    }

    /// Reads the first line and the last, and changes nothing. A torn last line is left out.
    pub fn open(path: PathBuf) -> Result<(Self, Reader)> {
        let at = Error::at(&path);
        let file = File::open(&path).map_err(&at)?;
        let (size, mut header) = (file.metadata().map_err(&at)?.len(), [0; 256]);
        let count = file.read_at(&mut header, 0).map_err(&at)?;
        check_version(
            &path,
            header[..count].split(|byte| *byte == b'\n').next().unwrap_or_default(),
        )?;
        let mut reader = Reader { file, path: path.clone(), start: size, buffer: Vec::new() };
        let end = reader.line_start(0).map_err(&at)?;
        reader.buffer.truncate(end);
        let length = reader.start + end as u64;
        drop(at);
        Ok((
            Self {
                path,
                length,
                has_debris: length < size,
                is_durable: true,
                is_name_synced: false,
            },
            reader,
        ))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Appends all of `records` or none, and gives the offset of the first. They survive a crash
    /// of the daemon.
    pub fn append(&mut self, records: &[impl Serialize]) -> Result<u64> {
        self.write(encode(records), false)
    }

    /// Like [`Journal::append`], and they survive a crash of the machine, as does all before them.
    pub fn commit(&mut self, records: &[impl Serialize]) -> Result<u64> {
        self.write(encode(records), self.is_durable)
    }

    pub fn sync(&mut self) -> Result<()> {
        self.write(Ok(Vec::new()), self.is_durable).map(drop)
    }

    pub fn reader(&self) -> Result<Reader> {
        let file = File::open(&self.path).map_err(Error::at(&self.path))?;
        Ok(Reader { file, path: self.path.clone(), start: self.length, buffer: Vec::new() })
    }

    pub fn record_at<Record: DeserializeOwned>(&self, offset: u64) -> Result<Record> {
        let read = || -> io::Result<Vec<u8>> {
            let (mut file, mut line) = (File::open(&self.path)?, Vec::new());
            file.seek(SeekFrom::Start(offset))?;
            BufReader::new(file).read_until(b'\n', &mut line)?;
            Ok(line)
        };
        let line = read().map_err(Error::at(&self.path))?;
        serde_json::from_slice(&line).map_err(damaged(&self.path, offset))
    }

    fn sync_file(&mut self, file: &File) -> io::Result<()> {
        file.sync_data()?;
        self.path.parent().filter(|_| !self.is_name_synced).map_or(Ok(()), sync_names)?;
        self.is_name_synced = true;
        Ok(())
    }

    fn write(&mut self, lines: io::Result<Vec<u8>>, must_sync: bool) -> Result<u64> {
        let offset = self.length;
        let write = || -> io::Result<()> {
            let (lines, file) = (lines?, File::options().write(true).open(&self.path)?);
            if self.has_debris {
                file.set_len(offset)?;
            } else if file.metadata()?.len() != offset {
                return Err(io::Error::other("changed by something else; restart the daemon"));
            }
            let written = file.write_all_at(&lines, offset);
            let written =
                written.and_then(|()| if must_sync { self.sync_file(&file) } else { Ok(()) });
            // What was refused must not come back after a restart.
            self.has_debris = written.is_err() && file.set_len(offset).is_err();
            written.map(|()| self.length += lines.len() as u64)
        };
        write().map(|()| offset).map_err(Error::at(&self.path))
    }
}

impl Reader {
    /// The last record that has not been given yet, and its offset.
    pub fn previous<Record: DeserializeOwned>(&mut self) -> Result<Option<(u64, Record)>> {
        let line = self.line_start(1).map_err(Error::at(&self.path))?;
        let offset = self.start + line as u64;
        if offset == 0 {
            // That is the line with the version.
            return Ok(None);
        }
        let record =
            serde_json::from_slice(&self.buffer[line..]).map_err(damaged(&self.path, offset))?;
        self.buffer.truncate(line);
        Ok(Some((offset, record)))
    }

    /// Reads back until the buffer has a newline before its last `ignored` bytes, or starts the
    /// file. Gives where in the buffer the line after that starts.
    fn line_start(&mut self, ignored: usize) -> io::Result<usize> {
        loop {
            let searched = &self.buffer[..self.buffer.len().saturating_sub(ignored)];
            match searched.iter().rposition(|byte| *byte == b'\n') {
                Some(newline) => return Ok(newline + 1),
                None if self.start == 0 => return Ok(0),
                None => {}
            }
            // Doubling keeps a long line from being searched and copied over and over.
            let size = self.start.min(self.buffer.len().max(BLOCK) as u64);
            let mut earlier = vec![0; size as usize];
            self.start -= size;
            self.file.read_exact_at(&mut earlier, self.start)?;
            earlier.extend_from_slice(&self.buffer);
            self.buffer = earlier;
        }
    }
}

fn encode(records: &[impl Serialize]) -> io::Result<Vec<u8>> {
    let mut lines = Vec::new();
    for record in records {
        serde_json::to_writer(&mut lines, record)?;
        lines.push(b'\n');
    }
    Ok(lines)
}
