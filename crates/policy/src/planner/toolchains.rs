//! The toolchains that work without flags. To add one, add a row to [`TOOLCHAINS`].

mod node;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{Planner, Verb};
use crate::file::{entries, read_untrusted};
use crate::reach::Site;
use crate::resolve::covers;
use crate::secrets::without_secrets;
use crate::{Cache, Error, Kind, Network, Policy, Setting, Source};
use Part::*;

struct Toolchain {
    /// The variable that moves it, or "".
    variable: &'static str,
    /// Where it is otherwise, beneath home, or "" if only the variable tells.
    folder: &'static str,
    parts: &'static [Part],
}

/// Each path is within the toolchain's folder; "" is that folder itself.
enum Part {
    /// Readable.
    Read(&'static str),
    /// Readable, and named to the command by a variable, since its home is another.
    Export(&'static str, &'static str),
    /// Closed, even beneath a wider grant.
    Secret(&'static str),
    /// Closed if it holds a secret. One `*` stands for every name in a folder.
    MaybeSecret(&'static str),
    /// Python's user packages, named by a `.pth` file in the private home's own.
    UserSite,
    /// Copied to the same place in the private home, without its secrets.
    Settings(&'static str),
    /// As `Settings`, for a file that the tool also looks for in every folder above the project.
    InheritedSettings(&'static str),
    /// A package cache, readable through links at the same place in the private home.
    Linked(&'static str),
    /// A module cache that Go reads as a proxy.
    GoProxy(&'static str),
    /// A variable that the tool needs in the sandbox, and its value.
    Set(&'static str, &'static str),
    /// A variable that carries options to Java, which takes no notice of `HOME` and `TMPDIR`.
    JavaOptions(&'static str),
}

const fn at(variable: &'static str, folder: &'static str, parts: &'static [Part]) -> Toolchain {
    Toolchain { variable, folder, parts }
}

#[rustfmt::skip]
const TOOLCHAINS: &[Toolchain] = &[
    // Rust
    at("RUSTUP_HOME", ".rustup", &[Export("", "RUSTUP_HOME")]),
    at("CARGO_HOME", ".cargo", &[
        Read("bin"), Read("registry"), Linked("registry/index"), Linked("registry/cache"), Linked("git/db"),
        InheritedSettings("config.toml"), InheritedSettings("config"), Secret("credentials.toml"), Secret("credentials"),
    ]),
    at("", ".rustfmt.toml", INHERITED),
    // Python
    at("PYENV_ROOT", ".pyenv", &[Export("", "PYENV_ROOT")]),
    at("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python", &[Export("", "UV_PYTHON_INSTALL_DIR")]),
    at("UV_TOOL_DIR", ".local/share/uv/tools", &[Read("")]),
    at("PIPX_HOME", ".local/share/pipx", &[Read("venvs"), Read("shared")]),
    at("", ".local/pipx", &[Read("venvs"), Read("shared")]),
    at("", ".local/lib", &[Read(""), UserSite]),
    at("", ".config/pip", &[Settings("pip.conf")]),
    at("", ".config/uv", &[Settings("uv.toml")]),
    // No hard link leads from the private cache into the workspace, and uv would warn at each install.
    at("UV_CACHE_DIR", ".cache/uv", &[Set("UV_LINK_MODE", "copy")]),
    at("", ".python-version", INHERITED),
    at("VIRTUAL_ENV", "", &[Export("", "VIRTUAL_ENV"), MaybeSecret("pip.conf")]),
    at("CONDA_PREFIX", "", &[Export("", "CONDA_PREFIX"), MaybeSecret(".condarc")]),
    at("", "miniconda3", CONDA), at("", "anaconda3", CONDA), at("", "miniforge3", CONDA),
    at("MAMBA_ROOT_PREFIX", "micromamba", CONDA),
    at("", ".conda", &[Read("envs"), MaybeSecret("envs/*/.condarc")]),
    // JavaScript
    at("NVM_DIR", ".nvm", &[Export("", "NVM_DIR"), MaybeSecret("versions/node/*/etc/npmrc")]),
    at("FNM_DIR", ".local/share/fnm", &[Read(""), MaybeSecret("node-versions/*/installation/etc/npmrc")]),
    at("VOLTA_HOME", ".volta", &[Export("", "VOLTA_HOME")]),
    at("PNPM_HOME", ".local/share/pnpm", &[Read("")]),
    at("BUN_INSTALL", ".bun", &[Read("bin"), Read("install/global")]),
    at("", ".npmrc", &[Settings(""), Secret("")]),
    at("", ".yarnrc", INHERITED), at("", ".yarnrc.yml", INHERITED),
    at("PLAYWRIGHT_BROWSERS_PATH", ".cache/ms-playwright", &[Export("", "PLAYWRIGHT_BROWSERS_PATH")]),
    // Go
    at("GOROOT", "", &[Export("", "GOROOT")]),
    at("GOPATH", "go", &[Read("bin"), GoProxy("pkg/mod/cache/download")]),
    at("GOMODCACHE", "", &[GoProxy("cache/download")]),
    // The JDK
    at("JAVA_HOME", "", &[Export("", "JAVA_HOME")]),
    at("SDKMAN_DIR", ".sdkman", &[Read("candidates")]),
    at("", ".jdks", &[Read("")]),
    at("", ".m2", &[Secret("settings.xml"), Secret("settings-security.xml"), JavaOptions("MAVEN_OPTS")]),
    at("GRADLE_USER_HOME", ".gradle", &[
        Read("jdks"), Export("caches", "GRADLE_RO_DEP_CACHE"), Secret("gradle.properties"), JavaOptions("GRADLE_OPTS"),
    ]),
    // .NET
    at("DOTNET_ROOT", ".dotnet", &[Read(""), Secret("corefx")]),
    at("DOTNET_ROOT", "", &[Export("", "DOTNET_ROOT")]),
    at("NUGET_PACKAGES", ".nuget/packages", &[Export("", "NUGET_FALLBACK_PACKAGES")]),
    at("", ".nuget/NuGet", &[Secret("")]),
    // Managers of many languages
    at("ASDF_DATA_DIR", ".asdf", &[Export("", "ASDF_DATA_DIR")]),
    at("", ".tool-versions", INHERITED),
    at("MISE_DATA_DIR", ".local/share/mise", &[Export("", "MISE_DATA_DIR")]),
    at("RBENV_ROOT", ".rbenv", &[Export("", "RBENV_ROOT")]),
];

const INHERITED: &[Part] = &[InheritedSettings("")];
const CONDA: &[Part] = &[Read(""), MaybeSecret(".condarc"), MaybeSecret("envs/*/.condarc")];

/// The folders beneath home where toolchains and their settings are looked for in every run.
pub(super) fn usual_places() -> impl Iterator<Item = &'static Path> {
    let folders = TOOLCHAINS.iter().map(|tool| tool.folder).filter(|folder| !folder.is_empty());
    folders.chain(super::search_path::USER_FOLDERS).chain([".config/git"]).map(Path::new)
}

impl Planner<'_> {
    /// Returns the settings at which a tool would stop, if they were closed and did not look missing.
    pub(super) fn toolchains(&mut self, policy: &Policy) -> Result<Option<PathBuf>, Error> {
        let home = self.home().map(Path::to_owned);
        for tool in TOOLCHAINS {
            let usual =
                || home.as_ref().filter(|_| !tool.folder.is_empty()).map(|home| home.join(tool.folder));
            let moved = self.host.path_in(tool.variable);
            // The tokens that were left in the usual place are tokens still.
            if let Some(root) = moved.as_ref().and_then(|_| usual()) {
                tool.parts
                    .iter()
                    .filter(|part| matches!(part, Secret(_)))
                    .try_for_each(|part| self.toolchain_part(tool, &root, part, policy))?;
            }
            let Some(root) = moved.or_else(usual) else { continue };
            if self.resolver.existing(&root).is_some() {
                tool.parts.iter().try_for_each(|part| self.toolchain_part(tool, &root, part, policy))?;
            }
        }
        Ok(self.node_project(policy))
    }

    pub(super) fn close_if_secret(&mut self, file: &Path) {
        if read_untrusted(file).map_or(true, |text| text.is_some_and(|text| without_secrets(&text, false).1))
        {
            self.deny(Verb::DenyRead, file, Source::Credentials);
        }
    }

    /// Opens the files of trusted certificates that npm's, pip's or cargo's settings name.
    fn offer_certificates(&mut self, settings: &[u8]) {
        for (key, value) in String::from_utf8_lossy(settings).lines().filter_map(|line| line.split_once('='))
        {
            let file = Path::new(value.trim().trim_matches(['"', '\'']));
            let is_named = ["cafile", "cert", "cainfo"].contains(&key.trim()) && file.is_absolute();
            if is_named && file.is_file() && (self.is_open(file) || holds_only_certificates(file)) {
                self.offer(file, Source::Toolchain);
            }
        }
    }

    fn is_open(&mut self, file: &Path) -> bool {
        self.resolver.existing(file).is_some_and(|found| self.wishes.may_read(&found.path))
    }

    fn toolchain_part(
        &mut self,
        tool: &Toolchain,
        root: &Path,
        part: &Part,
        policy: &Policy,
    ) -> Result<(), Error> {
        let within =
            |folder: &Path, name: &str| if name.is_empty() { folder.into() } else { folder.join(name) };
        let private = |name| within(tool.folder.as_ref(), name);
        match *part {
            Read(name) => drop(self.offer(&within(root, name), Source::Toolchain)),
            Export(name, variable) => {
                let path = within(root, name);
                if self.offer(&path, Source::Toolchain).is_some() {
                    self.env.insert(variable.into(), path.into());
                }
            }
            Secret(name) => self.deny(Verb::DenyRead, &within(root, name), Source::Credentials),
            MaybeSecret(name) => match name.split_once("/*/") {
                Some((folder, rest)) => entries(&root.join(folder))
                    .for_each(|entry| self.close_if_secret(&entry.path().join(rest))),
                None => self.close_if_secret(&root.join(name)),
            },
            UserSite => {
                for version in entries(root)
                    .map(|entry| entry.file_name())
                    .filter(|name| name.as_encoded_bytes().starts_with(b"python"))
                {
                    let packages = Path::new(&version).join("site-packages");
                    let content = root.join(&packages).into_os_string().into_encoded_bytes();
                    let path = private("").join(packages).join("host.pth");
                    self.settings.extend((!content.contains(&b'\n')).then_some(Setting { path, content }));
                }
            }
            Settings(name) | InheritedSettings(name) => {
                let file = self.resolver.existing(&within(root, name)).filter(|file| file.kind == Kind::File);
                let Some(file) = file.filter(|file| self.is_trusted(file)) else { return Ok(()) };
                let text = read_untrusted(&file.path)?.unwrap_or_default();
                let above_project = root.parent().is_some_and(|folder| covers(folder, &self.workspace));
                let is_found_by_tool =
                    matches!(part, InheritedSettings(_)) && above_project && root.ends_with(tool.folder);
                let (content, has_secrets) =
                    without_secrets(&text, name.ends_with(".toml") || name == "config");
                self.offer_certificates(&content);
                if has_secrets {
                    self.notes.extend(is_found_by_tool.then(|| format!("{} holds a secret and is closed, which stops its tool under `landlock`; move the secret elsewhere", file.path.display())));
                    self.wishes.add(Verb::DenyRead, file, Source::Credentials);
                } else if is_found_by_tool {
                    // The tool finds the file itself. With a copy as well, its lists would count twice.
                    self.wishes.add(Verb::Read, file, Source::Toolchain);
                    return Ok(());
                }
                let content = match policy.network == Some(Network::Open) || name.ends_with(".toml") {
                    true => content,
                    false => without_proxies(&content),
                };
                self.settings.push(Setting { path: private(name), content });
            }
            Linked(name) => {
                let host = self.offer(&root.join(name), Source::Toolchain);
                self.caches.extend(host.map(|host| Cache { path: private(name), host }));
            }
            Set(variable, value) => drop(self.env.insert(variable.into(), value.into())),
            JavaOptions(variable) => {
                // The tools' scripts split the options at spaces, and some evaluate them.
                let is_plain = |home: &&str| home.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
                let home = self.env.get(&OsString::from("HOME")).and_then(|home| home.to_str());
                let Some(home) = home.filter(is_plain) else { return Ok(()) };
                // Only the back end knows by which path the private temp folder will be seen.
                let temp = private("tmp");
                let options = format!("-Duser.home={home} -Djava.io.tmpdir={home}/{}", temp.display());
                self.env.insert(variable.into(), options.into());
                self.settings.push(Setting { path: temp.join(".keep"), content: Vec::new() });
            }
            GoProxy(name) => {
                let Some(cache) = self.offer(&root.join(name), Source::Toolchain) else { return Ok(()) };
                let mut proxies = file_url(&cache);
                let is_allowed = |name: &str| {
                    let site = Site::Name(name.into());
                    policy.network == Some(Network::Open)
                        || policy.allow_hosts.iter().any(|rule| rule.allows(&site, Some(443)))
                };
                if is_allowed("proxy.golang.org") {
                    proxies.push(",https://proxy.golang.org,direct");
                }
                if !is_allowed("sum.golang.org") {
                    // The host checked these modules when it fetched them, and `go.sum` still holds.
                    self.env.insert("GONOSUMDB".into(), "*".into());
                }
                self.env.insert("GOPROXY".into(), proxies);
            }
        }
        Ok(())
    }
}

/// The settings may be a link into a repository of dot-files, where a command could name any file.
fn holds_only_certificates(file: &Path) -> bool {
    let text = read_untrusted(file).ok().flatten().unwrap_or_default();
    let text = String::from_utf8_lossy(&text);
    text.contains("CERTIFICATE-----") && !text.contains("PRIVATE KEY-----")
}

/// npm and pip would prefer a proxy in their settings to stockade's, which is the only one in reach.
fn without_proxies(settings: &[u8]) -> Vec<u8> {
    let is_proxy = |line: &&[u8]| {
        let key = line.split(|byte| b"=:".contains(byte)).next().unwrap_or_default();
        matches!(key.trim_ascii(), b"proxy" | b"https-proxy" | b"https_proxy" | b"noproxy")
    };
    settings
        .split_inclusive(|&byte| byte == b'\n')
        .filter(|line| !is_proxy(line))
        .flatten()
        .copied()
        .collect()
}

fn file_url(path: &Path) -> OsString {
    let mut url = String::from(if path.starts_with("/") { "file://" } else { "file:///" });
    for &byte in path.as_os_str().as_encoded_bytes() {
        match byte {
            _ if std::path::is_separator(byte.into()) => url.push('/'),
            b'-' | b'.' | b'_' | b':' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => url.push(byte.into()),
            _ => url.push_str(&format!("%{byte:02X}")),
        }
    }
    url.into()
}
