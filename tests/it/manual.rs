//! The pages in `docs/` against the rustdoc, and the links to them.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap().replace('\r', "")
}

#[test]
fn the_rustdoc_has_every_page_and_every_link_between_them() {
    let mut links = BTreeSet::new();
    for entry in fs::read_dir("docs").unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        if !name.ends_with(".md") {
            continue;
        }
        assert_has(read("src/manual.rs"), &format!("\"{name}\""));
        let page = read(&format!("docs/{name}"));
        for inline in page.split("](").skip(1) {
            if let Some(rest) = inline.strip_prefix('#') {
                let anchor = format!("#{}", leading_name(rest).0);
                let exists = anchors(name.trim_end_matches(".md")).contains(&anchor);
                assert!(exists, "{name} has no heading {anchor}");
            }
            assert!(
                inline.starts_with('#') || inline.starts_with("https:"),
                "{name} needs a reference-style link for {inline:.40}"
            );
        }
        let definitions = page.lines().filter(|line| line.starts_with('['));
        for (_, target) in definitions.filter_map(|line| line.split_once("]: ")) {
            let (file, anchor) = target.split_once(".md").unwrap();
            assert!(
                anchor.is_empty() || anchors(file).contains(anchor),
                "{target}"
            );
            let module = file.replace('-', "_");
            links.insert(format!("[{target}]: crate::manual::{module}{anchor}\n"));
        }
    }
    let links: String = links.into_iter().collect();
    assert!(
        read("src/manual_links.md") == links,
        "src/manual_links.md must be:\n{links}"
    );
}

fn anchors(file: &str) -> BTreeSet<String> {
    let page = read(&format!("docs/{file}.md")).to_lowercase();
    let headings = page.lines().filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let words = heading.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
        format!("#{}", words.trim().replace(' ', "-"))
    };
    headings.map(anchor).collect()
}

/// Finds `docs/PAGE.md` and the rustdoc's `manual::PAGE`, with or without an anchor.
#[test]
fn every_page_and_heading_that_a_file_names_exists() {
    let mut checked = 0;
    for path in text_files(Path::new(".")) {
        let Ok(text) = fs::read_to_string(&path) else {
            continue;
        };
        for (prefix, suffix) in [("docs/", ".md"), ("manual::", "")] {
            for rest in text.split(prefix).skip(1) {
                let (page, rest) = leading_name(rest);
                let Some(rest) = rest.strip_prefix(suffix).filter(|_| !page.is_empty()) else {
                    continue;
                };
                let page = page.replace('_', "-");
                let exists = Path::new(&format!("docs/{page}.md")).exists();
                assert!(exists, "{path:?} names the page {page}");
                if let Some((anchor, _)) = rest.strip_prefix('#').map(leading_name) {
                    let exists = anchors(&page).contains(&format!("#{anchor}"));
                    assert!(exists, "{path:?} names the heading {page}#{anchor}");
                }
                checked += 1;
            }
        }
    }
    assert!(checked > 50);
}

#[test]
fn the_readme_lists_every_page() {
    for path in text_files(Path::new("docs")) {
        let name = path.file_name().unwrap().to_str().unwrap();
        assert_has(read("README.md"), &format!("(docs/{name})"));
    }
}

fn leading_name(text: &str) -> (&str, &str) {
    let is_name = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c);
    text.split_at(text.find(|c| !is_name(c)).unwrap_or(text.len()))
}

/// Our own sources and documents, without what a build or a package manager has put beside them.
fn text_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let entry = entry.unwrap();
        let (name, path) = (entry.file_name().into_string().unwrap(), entry.path());
        if entry.file_type().unwrap().is_dir() {
            let is_foreign = ["target", "node_modules", "vendor", "corpus"].contains(&&*name)
                || (name.starts_with('.') && name != ".ci")
                || path.join("CACHEDIR.TAG").exists();
            if !is_foreign {
                files.extend(text_files(&path));
            }
        } else if path.extension().is_none_or(|extension| {
            ["md", "rs", "toml", "py", "js", "html", "sql"].contains(&extension.to_str().unwrap())
        }) {
            files.push(path);
        }
    }
    files
}
