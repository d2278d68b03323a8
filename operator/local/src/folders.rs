//! Where `agentws local` and `agentws attach` keep things.

use std::path::{Path, PathBuf};
use std::{fs, io};

use agentws_sandbox_os as os;
use anyhow::{Context, Result, ensure};

pub struct Folders {
    pub root: PathBuf,
    pub state: PathBuf,
}

impl Folders {
    /// Makes the folders that are missing.
    pub fn prepare(root: Option<PathBuf>, state: Option<PathBuf>) -> Result<Self> {
        let root = make(root, "workspace", "--root", |path| fs::create_dir_all(path))?;
        let state = Self::prepare_state(state)?;
        ensure!(
            !root.starts_with(&state),
            "the root {} is inside the state folder, which tools may not touch; choose another --root or --state-dir",
            root.display()
        );
        Ok(Self { root, state })
    }

    /// Makes the state folder if it is missing.
    pub fn prepare_state(state: Option<PathBuf>) -> Result<PathBuf> {
        make(state, "state", "--state-dir", os::create_private_folder)
    }

    /// In the state folder, so that file tools cannot read it even where the root is the home folder.
    pub fn token_file(&self) -> PathBuf {
        self.state.join("token")
    }
}

fn make(
    chosen: Option<PathBuf>,
    default_name: &str,
    flag: &str,
    create: fn(&Path) -> io::Result<()>,
) -> Result<PathBuf> {
    let path = match chosen {
        // A shell leaves the `~` in `--root=~/code` alone.
        Some(path) => path.strip_prefix("~").ok().and_then(|rest| Some(dirs::home_dir()?.join(rest))).unwrap_or(path),
        None => {
            let data = dirs::data_local_dir().with_context(|| format!("you have no data directory; pass {flag}"))?;
            data.join("agentws").join(default_name)
        }
    };
    let made = create(&path).and_then(|()| os::real_path(&path));
    made.with_context(|| format!("cannot use {} as a folder (choose another with {flag})", path.display()))
}
