//! A saved sequence as bytes. Genie saves only to a folder, and what was said must not reach the disk
//! unencrypted. So the folder is given files that are in memory, under the names that Genie uses.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::shared::{job::Token, os, store::folder::children};

const FORMAT: u32 = 1;

/// The files' bytes follow it, in order.
#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
    /// Another version of Genie may read the files otherwise.
    genie: String,
    tokens: Vec<Token>,
    /// The name and the length of each file.
    files: Vec<(String, usize)>,
}

pub(super) struct Folder {
    files: Vec<File>,
    dir: TempDir,
}

impl Folder {
    pub(super) fn path(&self) -> &Path {
        self.dir.path()
    }
}

pub(super) struct Snapshots {
    genie: String,
    work_dir: PathBuf,
    /// The names of Genie's files.
    names: Vec<String>,
    /// No sequence takes more for each of its tokens.
    pub token_bytes: usize,
}

impl Snapshots {
    /// Its folders are empty until it has [learnt the names](Self::learn_names).
    pub(super) fn new(genie: String, work_dir: PathBuf) -> Self {
        Self { genie, work_dir, names: Vec::new(), token_bytes: 0 }
    }

    /// Genie has saved a sequence to this folder.
    pub(super) fn learn_names(&mut self, folder: &Folder) {
        self.names = children(folder.path()).into_iter().map(|(name, _)| name).collect();
    }

    pub(super) fn folder(&self) -> io::Result<Folder> {
        let dir = TempDir::new_in(&self.work_dir)?;
        let files = self.names.iter().map(|name| os::create_memory_file(&dir.path().join(name)));
        Ok(Folder { files: files.collect::<io::Result<_>>()?, dir })
    }

    pub(super) fn pack(&self, folder: &Folder, tokens: &[Token]) -> io::Result<Vec<u8>> {
        if children(folder.path()).len() != self.names.len() {
            return Err(io::Error::other("Genie saved other files than before"));
        }
        let named = self.names.iter().zip(&folder.files);
        let files = named.map(|(name, file)| Ok((name.clone(), file.metadata()?.len() as usize)));
        let files = files.collect::<io::Result<_>>()?;
        let header = Header { format: FORMAT, genie: self.genie.clone(), tokens: tokens.into(), files };
        let mut bytes = postcard::to_stdvec(&header).map_err(io::Error::other)?;
        bytes.reserve_exact(header.files.iter().map(|(_, length)| length).sum());
        for mut file in &folder.files {
            file.read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    }

    /// Gives a folder with Genie's files, and the tokens that they hold.
    pub(super) fn unpack(&self, bytes: &[u8]) -> io::Result<(Folder, Vec<Token>)> {
        let (header, mut rest): (Header, _) = postcard::take_from_bytes(bytes).map_err(io::Error::other)?;
        let has_same_files = header.files.iter().map(|(name, _)| name).eq(&self.names);
        if header.format != FORMAT || header.genie != self.genie || !has_same_files {
            return Err(io::Error::other(format!("it was saved by {}", header.genie)));
        }
        let folder = self.folder()?;
        for (mut file, (_, length)) in folder.files.iter().zip(header.files) {
            file.write_all(rest.split_off(..length).ok_or(io::ErrorKind::UnexpectedEof)?)?;
        }
        Ok((folder, header.tokens))
    }
}
