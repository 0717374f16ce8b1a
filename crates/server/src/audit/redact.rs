//! Takes secrets out of the text that is logged: by their value where it is known, else by their look.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use stockade_policy::looks_secret;
use stockade_sandbox::quoted;

const MARK: &str = "[redacted]";
/// A shorter value is a switch such as `1` or `true`, and would be found everywhere.
const SHORTEST: usize = 6;
/// How much of one text is logged.
const LONGEST: usize = 16 << 10;

/// In each, the group named `keep` says what kind of secret follows, and the one named `tail` ends it.
static SHAPES: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let name = r"[\w.-]*(?:token|passw|passphrase|secret|credential|authorization|cookie|apikey|[_-](?:key|auth|pat|pass|pwd)\b)[\w.-]*";
    let value = r#"(?:(?:bearer|basic|token) +)?(?:"(?:[^"\\]|\\[^\n])*"|'[^']*'|["']?[^\s"';&|]+)"#;
    let shapes = [
        r"-----BEGIN [A-Z ]*PRIVATE KEY(?:[\w\s+/=:,\\-]*)".into(),
        r"(?P<keep>://)[^\s/]+(?P<tail>@)".into(),
        r#"(?i)(?P<keep>\b(?:authorization|cookie): *)[^"'\n]+"#.into(),
        format!(r#"(?i)(?P<keep>{name}\\?["']?\s*[=:]\s*\\?){value}"#),
        format!(r"(?i)(?P<keep>(?:^|\s)(?:-{name}|\w+_(?:token|secret|password|key)|bearer|sshpass +-p|ConvertTo-SecureString(?: +-String)?) +){value}"),
        r#"(?P<keep>\s(?:-u|--user)[ =]?["']?[^\s:"']+:)[^\s"']+"#.into(),
        format!(r"(?P<keep>\b(?:mysql\w*|mariadb\w*|login)\b[^\n;&|]*? -p ?){value}"),
        r"\b(?:gh[pousr]_|github_pat_|glpat-|[sr]k[-_]|xox[a-z]-|npm_|pypi-|hf_|AIza|eyJ)[\w.-]{16,}|\bA[KS]IA[0-9A-Z]{16}".into(),
    ];
    let compile = |shape: &String| Regex::new(shape).expect("the shapes are fixed");
    shapes.iter().map(compile).collect()
});

/// Values that must not be logged.
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    /// The values of those variables that look like secrets.
    pub fn among<'a>(variables: impl Iterator<Item = (&'a str, &'a str)>) -> Secrets {
        let is_secret = |(name, value): &(&str, &str)| {
            let is_named = looks_secret(format!("{name}=").as_bytes());
            value.len() >= SHORTEST && (is_named || (value.contains("://") && looks_secret(value.as_bytes())))
        };
        // As it is, and as it stands in a longer word that has been quoted.
        let forms = |(_, value): (&str, &str)| {
            let word = quoted(&format!(" {value} "));
            [value.into(), word[2..word.len() - 2].to_owned()]
        };
        let mut values: Vec<String> = variables.filter(is_secret).flat_map(forms).collect();
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        Secrets(values)
    }

    /// The same among the members of objects, however deep they lie.
    pub fn within<'a>(values: impl Iterator<Item = &'a Value>) -> Secrets {
        let (mut ahead, mut texts) = (Vec::from_iter(values), Vec::new());
        while let Some(value) = ahead.pop() {
            ahead.extend(value.as_array().into_iter().flatten());
            for (name, member) in value.as_object().into_iter().flatten() {
                texts.extend(member.as_str().map(|text| (name.as_str(), text)));
                ahead.push(member);
            }
        }
        Secrets::among(texts.into_iter())
    }

    pub fn hide_values(&self, value: &mut Value) {
        each_text(value, &|text| {
            for secret in &self.0 {
                if text.contains(secret) {
                    *text = text.replace(secret, MARK);
                }
            }
        });
    }

    /// Also hides what looks like a secret, and cuts long texts.
    pub fn redact(&self, value: &mut Value) {
        self.hide_values(value);
        each_text(value, &|text| {
            if text.len() > LONGEST {
                // Between words, since a part of a secret may not look like one.
                let kept = text[..text.floor_char_boundary(LONGEST)].rfind(char::is_whitespace).unwrap_or(0);
                *text = format!("{} [{} more bytes]", &text[..kept], text.len() - kept);
            }
            for shape in SHAPES.iter() {
                if shape.is_match(text) {
                    *text = shape.replace_all(text, format!("${{keep}}{MARK}${{tail}}")).into_owned();
                }
            }
        });
    }
}

fn each_text(value: &mut Value, change: &impl Fn(&mut String)) {
    match value {
        Value::String(text) => change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_text(item, change)),
        Value::Object(fields) => fields.values_mut().for_each(|field| each_text(field, change)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redacted(text: &str) -> Value {
        let mut value = text.into();
        Secrets::among([("MY_TOKEN", "plain-words"), ("EDITOR", "vimdiff")].into_iter()).redact(&mut value);
        value
    }

    #[test]
    fn secrets_go_and_the_rest_stays() {
        for (text, logged) in [
            ("echo plain-words vimdiff", "echo [redacted] vimdiff"),
            ("API_KEY=abc make; ls", "API_KEY=[redacted] make; ls"),
            ("export DB_PASSWORD='a b' && go", "export DB_PASSWORD=[redacted] && go"),
            ("tool --password hunter2 -v", "tool --password [redacted] -v"),
            ("curl -H 'Authorization: Basic YTpi' x", "curl -H 'Authorization: [redacted]' x"),
            ("curl -H 'X-Api-Key: abc' x", "curl -H 'X-Api-Key: [redacted]' x"),
            ("curl -u ada:abc x", "curl -u ada:[redacted] x"),
            (r#"curl -d '{"secret": "a b", "n": 1}'"#, r#"curl -d '{"secret": [redacted], "n": 1}'"#),
            ("git clone https://ada:p@ss@example.test/a", "git clone https://[redacted]@example.test/a"),
            ("get 'x?access_token=abc&n=1'", "get 'x?access_token=[redacted]&n=1'"),
            ("mysql -u root -pabc shop", "mysql -u root -p[redacted] shop"),
            (
                "aws configure set aws_secret_access_key abc",
                "aws configure set aws_secret_access_key [redacted]",
            ),
            ("echo ghp_0123456789abcdefghij | gh", "echo [redacted] | gh"),
            (
                "echo '-----BEGIN RSA PRIVATE KEY-----\nab+/\n-----END RSA PRIVATE KEY-----'",
                "echo '[redacted]'",
            ),
        ] {
            assert_eq!(redacted(text), logged);
        }
    }

    #[test]
    fn a_long_text_is_cut_between_words() {
        let padding = "x".repeat(LONGEST - 20);
        assert_eq!(
            redacted(&format!("{padding} https://ada:password@example.test")),
            format!("{padding} [34 more bytes]")
        );
    }

    #[test]
    fn everyday_commands_stay_whole() {
        for text in [
            "grep -rn token src",
            "mkdir -p out",
            "git commit --author=Ada",
            "cargo test tokenizer",
            "sort -u a",
        ] {
            assert_eq!(redacted(text), text);
        }
    }
}
