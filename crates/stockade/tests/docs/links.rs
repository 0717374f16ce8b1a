//! Relative links and their anchors.

use std::path::Path;

use crate::assert_none;
use crate::page::{Page, manual, top};

fn broken_links(page: &Page) -> Vec<String> {
    let leads_somewhere = |link: &str| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let path = Path::new(&page.name).with_file_name(file);
        let has_anchor = |page: &Page| page.anchors.iter().any(|known| known == anchor);
        if file.is_empty() {
            return has_anchor(page);
        }
        top().join(&path).exists() && (anchor.is_empty() || has_anchor(&Page::read(path.to_str().unwrap())))
    };
    let broken = page.links.iter().filter(|(_, link)| !link.contains("://") && !leads_somewhere(link));
    broken.map(|(line, link)| page.fault(*line, format_args!("{link} leads nowhere"))).collect()
}

#[test]
fn every_link_leads_somewhere() {
    assert_none(manual().iter().flat_map(broken_links));
}

#[test]
fn the_readme_links_every_page() {
    let readme = Page::read("README.md");
    let is_linked = |name: &str| name == "README.md" || readme.links.iter().any(|(_, link)| link == name);
    let unlinked = manual().into_iter().filter(|page| !is_linked(&page.name));
    assert_none(unlinked.map(|page| format!("README.md has no link to {}", page.name)));
}

#[test]
fn a_missing_page_or_anchor_is_found() {
    let text = "# It's `a` page\n[a](#its-a-page) [b](policy.md#files) [c](../LICENSE)\n\
        [d](#other) [e](policy.md#other) ![f](other.svg)";
    let expected =
        ["#other", "policy.md#other", "other.svg"].map(|link| format!("docs/a.md:3: {link} leads nowhere"));
    assert_eq!(broken_links(&Page::parse("docs/a.md", text)), expected);
}
