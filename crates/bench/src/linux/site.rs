//! A throwaway home with a developer's usual folders, and git repositories to work in.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use tempfile::TempDir;

pub const SMALL: &str = "small";
pub const MEDIUM: &str = "medium";
pub const LARGE: &str = "large";

pub struct Site(TempDir);

impl Site {
    pub fn new(wanted: &[&str]) -> io::Result<Site> {
        let site = Site(tempfile::tempdir_in("/var/tmp")?);
        for folder in
            [".cargo/bin", ".cargo/registry/cache", ".cargo/registry/index", ".rustup", ".local/bin", ".ssh"]
        {
            fs::create_dir_all(site.path(folder))?;
        }
        fs::write(site.path(".gitconfig"), "[user]\n\tname = Benchmark\n\temail = benchmark@example.com\n")?;
        for (name, files) in [(SMALL, 5_000), (MEDIUM, 50_000), (LARGE, 100_000)] {
            if name == SMALL || wanted.contains(&name) {
                site.workspace(name, files)?;
            }
        }
        Ok(site)
    }

    pub fn path(&self, within: &str) -> PathBuf {
        self.0.path().join(within)
    }

    /// A command in a workspace, with the variables of a developer's shell.
    pub fn command(&self, workspace: &str, program: &Path, args: &[&str]) -> Command {
        let [cargo, local] = [".cargo/bin", ".local/bin"].map(|folder| self.path(folder));
        let search_path = format!("{}:{}:/usr/local/bin:/usr/bin:/bin", cargo.display(), local.display());
        let mut command = Command::new(program);
        command.args(args).current_dir(self.path(workspace)).env_clear();
        command.env("HOME", self.path("")).env("PATH", search_path);
        command.env("LANG", "C.UTF-8").env("SHELL", "/bin/bash");
        command.envs(env::vars_os().filter(|(name, _)| name == "STOCKADE_LANDLOCK_ABI"));
        command
    }

    fn workspace(&self, name: &str, files: usize) -> io::Result<()> {
        let top = self.path(name);
        for number in 0..files {
            let folder = top.join(format!("files/{}", number / 50));
            fs::create_dir_all(&folder)?;
            // Files that are alike make few objects, and the same index.
            let line = if name == LARGE { 0 } else { number };
            fs::write(folder.join(format!("{number}.txt")), format!("line {line}\n").repeat(100))?;
        }
        let policy = r#"{"filesystem": {"allowWrite": [".", "/dev/null"], "denyWrite": [".git/hooks", ".git/config"]}}"#;
        fs::write(top.join("landstrip.json"), policy)?;
        let script = format!(
            "git init -q && {} && sync",
            if name == SMALL {
                "tar -cf files.tar files"
            } else {
                "git add -A && git -c gc.auto=0 commit -qm all"
            }
        );
        let status =
            Command::new("sh").args(["-c", &script]).current_dir(&top).env("HOME", self.path("")).status()?;
        if status.success() { Ok(()) } else { Err(io::Error::other("the benchmark needs git and tar")) }
    }
}
