//! Verdicts on text. Nothing here runs a command.

use std::fs;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use stockade_policy::{Host, Network, Plan, Policy};
use stockade_scan::Dialect::{Cmd, PowerShell, Sh};
use stockade_scan::Verdict::{Allow, Ask, Deny};
use stockade_scan::{Assessment, Dialect, Subject, Verdict};

struct Site {
    home: tempfile::TempDir,
    plan: Plan,
}

impl Site {
    fn new(policy: Policy) -> Site {
        let home = tempfile::tempdir_in(Host::real_path(&std::env::temp_dir()).unwrap()).unwrap();
        let cwd = home.path().join("work");
        fs::create_dir(&cwd).unwrap();
        let env = ["HOME", "USERPROFILE"].map(|name| (name.into(), home.path().into())).into();
        Site { plan: policy.plan(&Host { cwd, env }).unwrap(), home }
    }

    fn check(&self, subject: Subject) -> Assessment {
        let assessment = stockade_scan::check(subject, &self.plan, Some(self.home.path()));
        assert!(assessment.verdict != Deny || subject.could_be_denied(), "{subject:?} would pass the veto");
        assert_eq!(assessment.verdict == Allow, assessment.reasons.is_empty());
        assessment
    }

    /// One text a line, with `\u{21b5}` for a line end within one.
    #[track_caller]
    fn expect(&self, dialect: Dialect, verdict: Verdict, texts: &str) {
        let texts = texts.lines().map(str::trim).filter(|text| !text.is_empty());
        // sh would take a backslash for an escape.
        let home = self.home.path().to_str().unwrap().replace('\\', "/");
        let texts = texts.map(|text| text.replace('↵', "\n").replace("@home", &home));
        let verdicts = texts.map(|text| (self.check(Subject::Text(&text, dialect)).verdict, text));
        let wrong: Vec<_> = verdicts.filter(|(found, _)| *found != verdict).collect();
        assert!(wrong.is_empty(), "{dialect:?}: not {verdict:?}: {wrong:#?}");
    }
}

#[test]
fn each_listed_text_gets_its_verdict() {
    let site = Site::new(Policy::default());
    for section in include_str!("verdicts.txt").split("\n== ").skip(1) {
        let (title, texts) = section.split_once('\n').unwrap();
        let (shell, verdict) = title.trim().split_once(' ').unwrap();
        let verdict =
            [Allow, Ask, Deny].into_iter().find(|it| format!("{it:?}").eq_ignore_ascii_case(verdict));
        site.expect(Dialect::of(shell).unwrap(), verdict.unwrap(), texts);
    }
}

#[test]
fn the_policy_decides_what_is_asked_and_never_what_is_denied() {
    let open = Site::new(Policy { network: Some(Network::Open), ..Policy::default() });
    open.expect(Sh, Allow, "curl https://example.test \n git push \n pip install requests");
    open.expect(Sh, Ask, "git push --force");
    let read_only = Site::new(Policy { read_only: Some(true), ..Policy::default() });
    read_only.expect(Sh, Allow, "rm -rf src \n git reset --hard \n rm -rf $x");
    read_only.expect(Sh, Deny, "rm -rf ~");
}

#[test]
fn arguments_are_not_expanded() {
    let site = Site::new(Policy::default());
    for (argv, verdict) in [
        (&["rm", "-rf", "~"][..], Ask),
        (&["rm", "-rf", site.home.path().to_str().unwrap()], Deny),
        (&["echo", "rm", "-rf", "/"], Allow),
        (&["bash", "-lc", "rm -rf ~"], Deny),
        (&[], Allow),
    ] {
        let words: Vec<String> = argv.iter().map(|word| word.to_string()).collect();
        assert_eq!(site.check(Subject::Argv(&words)).verdict, verdict, "{argv:?}");
    }
}

#[test]
fn reasons_name_the_command_and_the_host() {
    let text =
        "ls; git clean -fdx && curl -H 'Origin: http://a.test' -o out.txt https://u:p@Example.test/a?b \x1b";
    let reasons = Site::new(Policy::default()).check(Subject::Text(text, Sh)).reasons;
    assert_eq!(reasons[0].to_string(), "`git clean -fdx` discards untracked files");
    assert_eq!((reasons.len(), reasons[1].host.as_deref()), (2, Some("example.test:443")));
    assert!(!reasons[1].command.contains('\x1b'));
    // A copy of the whole command for each redirection would take memory by the square of its length.
    let reasons = Site::new(Policy::default()).check(Subject::Text("ls >a >/dev/sda", PowerShell)).reasons;
    assert_eq!(reasons[0].command, ">/dev/sda");
}

#[test]
fn long_scripts_are_read_to_their_end() {
    let site = Site::new(Policy::default());
    for (dialect, line, last) in [
        (Sh, "echo \"猫 $x\" | cat > out && ", "rm -rf ~"),
        (Sh, "cat <<EOF > f\nsome $x text\nEOF\n", "rm -rf ~"),
        (Sh, "rm -rf a$x; a=1; b[2]=3\n", "rm -rf ~"),
        (PowerShell, "if ($x) { 'a' | Out-File b }\r\n", "rm -r ~"),
        (PowerShell, "a >b ", "; rm -r ~"),
        (Cmd, "aaaaaaaa./", r" & rd /s C:\"),
        (Cmd, "echo a > b & ", r"rd /s C:\"),
    ] {
        let text = line.repeat(200_000 / line.len()) + last;
        assert_eq!(site.check(Subject::Text(&text, dialect)).verdict, Deny, "{line}");
    }
}

#[test]
fn hostile_text_is_survived() {
    let site = Site::new(Policy::default());
    let pieces = [
        "(",
        "$(",
        "\"$(",
        "{ ",
        "${a:-",
        "<<a ",
        "a|",
        "{\u{10ffff}",
        "`",
        "%",
        "cd a;",
        "sh -c ",
        "sudo ",
        ">a `",
        "a=(",
        "! ",
        "f() ",
    ];
    for (piece, dialect) in pieces.into_iter().flat_map(|piece| [Sh, PowerShell, Cmd].map(|it| (piece, it))) {
        let text = format!(
            "rm x; {}{}",
            piece.repeat(10_000),
            if piece == "(" { ")".repeat(10_000) } else { "".into() }
        );
        assert_eq!(site.check(Subject::Text(&text, dialect)).verdict, Allow, "{piece}");
    }
}

#[test]
fn quoted_text_is_never_a_command_and_no_text_panics() {
    let site = Site::new(Policy::default());
    let pieces = [
        "rm -rf /",
        "rd /s C:\\",
        "git reset --hard",
        "curl http://a.test",
        " ",
        "\n",
        ";",
        "&",
        "|",
        "(",
        ")",
        "{",
        "}",
        "$",
        "`",
        "\\",
        "\"",
        "'",
        "<<",
        "E",
        ">",
        "#",
        "%",
        "^",
        "猫",
        "\0",
        "~",
        "@",
        "=",
        "if ",
        "cd ",
        "\u{1}",
    ];
    let texts =
        prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..12).prop_map(|it| it.concat());
    let config =
        Config { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let property = |text: String| {
        for (dialect, quoted) in [
            (Sh, format!("echo '{}'", text.replace('\'', r"'\''"))),
            (PowerShell, format!("echo '{}'", text.replace('\'', "''"))),
            (Cmd, format!("echo \"{}\"", text.replace(['"', '\n'], ""))),
        ] {
            site.check(Subject::Text(&text, dialect));
            prop_assert_eq!(site.check(Subject::Text(&quoted, dialect)).verdict, Allow, "{}", quoted);
        }
        Ok(())
    };
    TestRunner::new(config).run(&texts, property).unwrap();
}
