//! Fuzz targets.

use stockade_fuzz::{Target, texts};

use super::redact::Secrets;

/// The text before and after a secret. Nothing in them keeps the secret in the log.
pub const REDACTOR: Target = Target {
    check: |bytes| {
        const SECRET: &str = "q7Zk2Wv9Xj4Rb8Ny";
        let [before, after] = texts(bytes);
        if before.contains(&SECRET[..3]) || after.contains(&SECRET[..3]) {
            return;
        }
        let is_logged = |known: &str, line: &str| {
            let mut text = format!("{before}{}{after}", line.replace('*', SECRET)).into();
            Secrets::among([("MY_TOKEN", known)].into_iter()).redact(&mut text);
            text.as_str().unwrap().contains(SECRET)
        };
        assert!(!is_logged(SECRET, "*"));
        for line in ["; API_KEY=* ", "; a --password * ", " https://ada:*@a.test ", " ghp_* "] {
            assert!(!is_logged("", line), "{line}");
        }
    },
    seeds: &[
        b"curl -u a:b -H 'Authorization: Basic c' -d '{\"secret\": \"d\"}'\0 | mysql -pa",
        b"echo '-----BEGIN RSA PRIVATE KEY-----\nab+/\n'\0",
        b"TOKEN='a' sshpass -p b\0://c@",
    ],
};
