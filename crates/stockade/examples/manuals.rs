//! `manuals DIR` writes the man pages and shell completions of a release, laid out as in `/usr/share`.
//!
//! It is an example so that the generators stay out of the executable.

#[allow(dead_code, reason = "only the definition of the command line is used")]
#[path = "../src/bin/stockade/main.rs"]
mod program;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{env, io};

use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;

const COMPLETIONS: [(Shell, &str, &str); 4] = [
    (Shell::Bash, "bash-completion/completions", "stockade"),
    (Shell::Fish, "fish/vendor_completions.d", "stockade.fish"),
    (Shell::PowerShell, "powershell", "stockade.ps1"),
    (Shell::Zsh, "zsh/site-functions", "_stockade"),
];

fn main() -> io::Result<()> {
    let share = PathBuf::from(env::args_os().nth(1).ok_or_else(|| io::Error::other("usage: manuals DIR"))?);
    let folder = |name| fs::create_dir_all(share.join(name)).map(|()| share.join(name));
    let mut command = program::args::Cli::command().disable_help_subcommand(true);
    command.build();
    write_pages(&command, &folder("man/man1")?)?;
    for (shell, place, name) in COMPLETIONS {
        let mut file = File::create(folder(place)?.join(name))?;
        clap_complete::generate(shell, &mut without_hidden(&command), "stockade", &mut file);
    }
    Ok(())
}

fn write_pages(command: &Command, folder: &Path) -> io::Result<()> {
    Man::new(command.clone()).source(concat!("stockade ", env!("CARGO_PKG_VERSION"))).generate_to(folder)?;
    shown_jobs(command).try_for_each(|job| write_pages(job, folder))
}

fn shown_jobs(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|job| !job.is_hide_set())
}

/// The generators of completions would offer hidden flags and subcommands too.
fn without_hidden(command: &Command) -> Command {
    Command::new(&*command.get_name().to_owned().leak())
        .about(command.get_about().cloned().unwrap_or_default())
        .version(env!("CARGO_PKG_VERSION"))
        .disable_help_flag(true)
        .disable_help_subcommand(true)
        .disable_version_flag(true)
        .args(command.get_arguments().filter(|arg| !arg.is_hide_set()).cloned())
        .subcommands(shown_jobs(command).map(without_hidden))
}
