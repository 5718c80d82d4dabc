//! Finds and runs a vendor's program.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use nix::poll::{PollFd, PollFlags, poll};

use crate::family::FAMILIES;

const MAX_OUTPUT_BYTES: usize = 16 << 20;

pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Tools put their errors on either stream.
    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.stdout.lines().chain(self.stderr.lines()).map(str::trim).filter(|line| !line.is_empty())
    }

    pub fn failure(&self, program: &Path) -> String {
        let said = self.lines().next().unwrap_or("no output");
        format!("{} gave no usable answer ({}): {said}", program.display(), self.status)
    }
}

/// Looks along `PATH`, then in `folders`.
pub fn find(name: &str, folders: &[&str]) -> Option<PathBuf> {
    which::which_global(name)
        .ok()
        .or_else(|| folders.iter().find_map(|folder| which::which(Path::new(folder).join(name)).ok()))
}

/// The deadline is the supervisor's, which ends this whole process group.
pub fn run(program: &Path, arguments: &[&str]) -> io::Result<Output> {
    let mut command = Command::new(program);
    // The reading is shared, so one caller's choice of devices must not narrow it.
    for variable in FAMILIES.iter().flat_map(|family| family.variables()) {
        command.env_remove(variable);
    }
    let (stdout, stdout_end) = io::pipe()?;
    let (stderr, stderr_end) = io::pipe()?;
    let mut child = command
        .args(arguments)
        .env("LC_ALL", "C")
        .stdin(Stdio::null())
        .stdout(stdout_end)
        .stderr(stderr_end)
        .spawn()?;
    drop(command);
    let mut streams = [(Some(stdout), Vec::new()), (Some(stderr), Vec::new())];
    while streams.iter().any(|(pipe, _)| pipe.is_some()) {
        // A process that the tool left behind may hold the pipes open for ever.
        let has_exited = child.try_wait()?.is_some();
        let mut open: Vec<_> = streams
            .iter()
            .filter_map(|(pipe, _)| Some(PollFd::new(pipe.as_ref()?.as_fd(), PollFlags::POLLIN)))
            .collect();
        if poll(&mut open, if has_exited { 0_u8 } else { 50 })? == 0 && has_exited {
            break;
        }
        let ready: Vec<bool> = open.iter().map(|pipe| pipe.any() == Some(true)).collect();
        for ((pipe, bytes), _) in
            streams.iter_mut().filter(|(pipe, _)| pipe.is_some()).zip(ready).filter(|(_, ready)| *ready)
        {
            let mut chunk = [0; 64 << 10];
            match pipe.as_ref().map_or(Ok(0), |mut pipe| pipe.read(&mut chunk))? {
                0 => *pipe = None,
                length => bytes.extend_from_slice(&chunk[..length]),
            }
            if bytes.len() > MAX_OUTPUT_BYTES {
                return Err(io::Error::other(format!(
                    "its output is over the limit of {} MiB",
                    MAX_OUTPUT_BYTES >> 20
                )));
            }
        }
    }
    let [stdout, stderr] = streams.map(|(_, bytes)| String::from_utf8_lossy(&bytes).into_owned());
    Ok(Output { status: child.wait()?, stdout, stderr })
}
