//! Reads the source, and checks the rules of `CONTRIBUTING.md`: no circle of imports between
//! files, one direction between modules, and one meaning for each type's name.
//!
//! It sees the paths that a file writes, but not the methods that it calls. Comments and
//! `#[cfg(test)]` code do not count.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::Path;

/// The library's modules. Each may import only from those after it.
const ORDER: &[&str] = &[
    "manual",
    "server",
    "console",
    "inbox",
    "layer",
    "router",
    "diagnosis",
    "process",
    "sign",
    "verify",
    "secrets",
    "store",
    "sql",
    "backend",
    "scheme",
    "crypto",
    "observe",
    "delivery",
    "handler_error",
    "rejection",
    "timer",
    "mutex",
    "error",
];

/// The first of each pair may not import from the second, although the order allows it.
const STRANGERS: &[(&str, &str)] = &[("verify", "store")];

#[test]
fn no_files_import_each_other() {
    assert_none([library().circles(), binary().circles()].concat());
}

#[test]
fn modules_import_in_one_direction() {
    assert_none(library().against_the_order());
}

#[test]
fn each_type_name_has_one_meaning() {
    assert_none([library().repeated_names(), binary().repeated_names()].concat());
}

#[test]
fn the_checks_find_faults() {
    let sources = BTreeMap::from([
        ("lib.rs", "mod layer; mod store; pub use layer::A;"),
        (
            "layer/mod.rs",
            "mod a; mod b; mod c; pub use self::{a::A, b::B as Bee};",
        ),
        (
            "layer/a.rs",
            "use super::{Bee, c}; pub struct A(Bee, c::C);",
        ),
        (
            "layer/b.rs",
            "pub struct B; fn f() { let _ = ('\"', crate::A::new()); }",
        ),
        (
            "layer/c.rs",
            "/// [`super::A`]\npub struct C; #[cfg(test)] mod t { use crate::A; struct B; }",
        ),
        (
            "store.rs",
            "use crate::layer::Bee; enum C {} #[cfg(a)] struct D; #[cfg(not(a))] struct D;",
        ),
    ]);
    let tree = Tree::read("lib.rs", &|name| {
        sources.get(name).map(|text| text.to_string())
    });
    assert_eq!(
        tree.circles(),
        ["a circle:\n  layer/a.rs uses B of layer/b.rs\n  layer/b.rs uses A of layer/a.rs"]
    );
    assert_eq!(
        tree.against_the_order(),
        ["store.rs may not use B of layer/b.rs"]
    );
    assert_eq!(
        tree.repeated_names(),
        ["C is defined in layer/c.rs and store.rs"]
    );
}

fn assert_none(faults: Vec<String>) {
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

fn library() -> Tree {
    Tree::read("src/lib.rs", &from_disk)
}

fn binary() -> Tree {
    Tree::read("src/bin/tower-webhook/main.rs", &from_disk)
}

fn from_disk(name: &str) -> Option<String> {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(name)).ok()
}

/// The segments of a path, such as `["crate", "store", "Key"]`.
type Segments = Vec<String>;

/// The files of a crate, by the path of their module.
struct Tree(BTreeMap<Segments, File>);

#[derive(Default)]
struct File {
    name: String,
    children: Vec<String>,
    /// What each name that a `use` brings in stands for.
    imports: BTreeMap<String, Segments>,
    /// The paths in the code and in each private `use`.
    used: Vec<Segments>,
    /// The name of each struct, enum and trait, and the `cfg` that it is under.
    types: Vec<(String, String)>,
}

impl Tree {
    fn read(root: &str, source: &dyn Fn(&str) -> Option<String>) -> Self {
        let folder = &root[..root.rfind('/').map_or(0, |slash| slash + 1)];
        let mut files = BTreeMap::new();
        let mut unread = vec![Segments::new()];
        while let Some(module) = unread.pop() {
            let stem = format!("{folder}{}", module.join("/"));
            let names = match module[..] {
                [] => vec![root.to_owned()],
                _ => vec![format!("{stem}.rs"), format!("{stem}/mod.rs")],
            };
            let file = names
                .iter()
                .find_map(|name| Some(File::parse(name, &source(name)?)));
            let file = file.unwrap_or_else(|| panic!("cannot read {names:?}"));
            unread.extend(file.children.iter().map(|child| joined(&module, child)));
            files.insert(module, file);
        }
        Self(files)
    }

    /// Returns the module that defines what `path` means in `module`, and the item's name there.
    fn resolve(&self, module: &[String], path: &[String]) -> Option<(Segments, String)> {
        let (first, rest) = path.split_first()?;
        let file = self.0.get(module)?;
        match (first.as_str(), file.imports.get(first)) {
            ("crate", _) => self.resolve(&[], rest),
            ("self", _) => self.resolve(module, rest),
            ("super", _) => self.resolve(module.split_last()?.1, rest),
            // A function may have the name of its module, and only the module has a path after it.
            (_, import)
                if file.children.contains(first) && (import.is_none() || !rest.is_empty()) =>
            {
                self.resolve(&joined(module, first), rest)
            }
            (_, Some(import)) if import[0] != *first => {
                self.resolve(module, &[import, rest].concat())
            }
            _ => Some((module.to_vec(), first.clone())),
        }
    }

    /// For each module, the items that it uses, by the module that defines them.
    fn uses(
        &self,
        with_exports: bool,
    ) -> BTreeMap<&Segments, BTreeMap<Segments, BTreeSet<String>>> {
        let mut uses = BTreeMap::<_, BTreeMap<_, BTreeSet<_>>>::new();
        for (module, file) in &self.0 {
            let owners = uses.entry(module).or_default();
            let exports = file.imports.values().filter(|_| with_exports);
            let paths = file.used.iter().chain(exports);
            for (owner, item) in paths.filter_map(|path| self.resolve(module, path)) {
                owners.entry(owner).or_default().insert(item);
            }
            owners.remove(module);
        }
        uses
    }

    fn describe(
        &self,
        user: &Segments,
        verb: &str,
        items: &BTreeSet<String>,
        owner: &Segments,
    ) -> String {
        let items = Vec::from_iter(items.iter().cloned()).join(", ");
        format!(
            "{} {verb} {items} of {}",
            self.0[user].name, self.0[owner].name
        )
    }

    /// Lists the shortest circle through each file that is in one.
    fn circles(&self) -> Vec<String> {
        let uses = self.uses(false);
        let mut circles = BTreeSet::new();
        for start in self.0.keys() {
            let mut seen = BTreeSet::new();
            let mut walks = VecDeque::from([(start, Vec::new())]);
            while let Some((end, steps)) = walks.pop_front() {
                if end == start && !steps.is_empty() {
                    let (first, _) = steps.iter().enumerate().min_by_key(|step| step.1).unwrap();
                    circles.insert([&steps[first..], &steps[..first]].concat().join("\n  "));
                    break;
                }
                for (owner, items) in uses[end].iter().filter(|(owner, _)| seen.insert(*owner)) {
                    walks.push_back((
                        owner,
                        joined(&steps, &self.describe(end, "uses", items, owner)),
                    ));
                }
            }
        }
        circles
            .iter()
            .map(|steps| format!("a circle:\n  {steps}"))
            .collect()
    }

    fn against_the_order(&self) -> Vec<String> {
        let rank = |module: &str| {
            let rank = ORDER.iter().position(|known| *known == module);
            rank.unwrap_or_else(|| panic!("give `{module}` its place in ORDER"))
        };
        let mut faults = Vec::new();
        for (user, owners) in self.uses(true) {
            for (owner, items) in &owners {
                if let (Some(from), Some(to)) = (user.first(), owner.first())
                    && (rank(from) > rank(to) || STRANGERS.contains(&(from, to)))
                {
                    faults.push(self.describe(user, "may not use", items, owner));
                }
            }
        }
        faults
    }

    fn repeated_names(&self) -> Vec<String> {
        let mut places = BTreeMap::<_, Vec<_>>::new();
        for file in self.0.values() {
            for (name, cfg) in &file.types {
                places.entry(name).or_default().push((&*file.name, cfg));
            }
        }
        // Alternatives stand in one file, each under a `cfg` of its own.
        places.retain(|_, places| {
            let is_alternative =
                |(file, cfg): &&(&str, &String)| *file == places[0].0 && !cfg.is_empty();
            let alternatives: BTreeSet<_> = places.iter().filter(is_alternative).collect();
            places.len() > alternatives.len().max(1)
        });
        let faults = places.iter().map(|(name, places)| {
            let files: Vec<&str> = places.iter().map(|(file, _)| *file).collect();
            format!("{name} is defined in {}", files.join(" and "))
        });
        faults.collect()
    }
}

impl File {
    fn parse(name: &str, text: &str) -> Self {
        let mut file = Self {
            name: name.to_owned(),
            ..Self::default()
        };
        let tokens = tokens(text);
        let mut rest = &tokens[..];
        let (mut cfg, mut is_public) = (String::new(), false);
        while let Some(token) = rest.split_off_first() {
            match (*token, rest) {
                ("#", ["[", "cfg", ..]) => {
                    cfg = take_through(&mut rest, &["]"]).concat();
                    if cfg.starts_with("[cfg(test") || cfg.starts_with("[cfg(all(test") {
                        take_through(&mut rest, &[";", "}"]);
                        cfg.clear();
                    }
                }
                ("pub", _) => {
                    is_public = true;
                    if rest[0] == "(" {
                        take_through(&mut rest, &[")"]);
                    }
                }
                ("mod", [child, ";", ..]) => file.children.push(child.to_string()),
                ("use", [next, ..]) if *next != "<" => {
                    file.import(&mut rest, Vec::new(), is_public)
                }
                ("struct" | "enum" | "trait", [name, ..]) if *name != "$" => {
                    file.types.push((name.to_string(), cfg.clone()));
                }
                (";" | "{" | "}", _) => (cfg, is_public) = (String::new(), false),
                // A method, a field or a function's own name is not a path.
                ("." | "fn", [name, ..]) if is_word(name) => rest = &rest[1..],
                (_, [":", ..]) => {}
                (first, _) if is_word(first) => {
                    let mut path = vec![first.to_owned()];
                    while let ["::", next, after @ ..] = rest {
                        path.push(next.to_string());
                        rest = after;
                    }
                    file.used.push(path);
                }
                _ => {}
            }
        }
        file
    }

    /// Reads one tree of a `use`, such as `a::{self, b as c}`, whose start so far is `path`.
    fn import(&mut self, rest: &mut &[&str], mut path: Segments, is_public: bool) {
        let mut alias = None;
        while !matches!(rest[0], "," | "}" | ";") {
            match *rest.split_off_first().unwrap() {
                "{" => loop {
                    if rest[0] != "}" {
                        self.import(rest, path.clone(), is_public);
                    }
                    if rest.split_off_first() == Some(&"}") {
                        return;
                    }
                },
                "as" => alias = rest.split_off_first().map(|name| name.to_string()),
                "::" => {}
                "self" if !path.is_empty() => {}
                segment => path.push(segment.to_owned()),
            }
        }
        if !is_public {
            self.used.push(path.clone());
        }
        if let Some(name) = alias
            .or(path.last().cloned())
            .filter(|name| !["_", "*"].contains(&&**name))
        {
            self.imports.insert(name, path);
        }
    }
}

fn joined(list: &[String], last: &str) -> Vec<String> {
    [list, &[last.to_owned()]].concat()
}

fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphanumeric() || c == '_')
}

/// Takes the tokens up to and with the first of `ends` that leaves no bracket open.
fn take_through<'a>(rest: &mut &'a [&'a str], ends: &[&str]) -> &'a [&'a str] {
    let mut depth = 0;
    let last = rest.iter().position(|token| {
        depth += i32::from("([{".contains(token)) - i32::from(")]}".contains(token));
        depth <= 0 && ends.contains(token)
    });
    rest.split_off(..=last.expect("the brackets match"))
        .unwrap()
}

/// Splits source into words, `::` and single marks. It drops comments, strings and characters.
fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let through = |start: usize, end: &str| {
            text[start..]
                .find(end)
                .map_or(text.len(), |at| start + at + end.len())
        };
        let raw = text.strip_prefix("r").or(text.strip_prefix("br"));
        let hashes = raw
            .and_then(|raw| raw.split_once('"'))
            .map(|(hashes, _)| hashes);
        let (len, is_kept) = match first {
            '/' if text.starts_with("//") => (through(2, "\n"), false),
            '/' if text.starts_with("/*") => (through(2, "*/"), false),
            _ if hashes.is_some_and(|hashes| hashes.bytes().all(|byte| byte == b'#')) => (
                through(through(0, "\""), &format!("\"{}", hashes.unwrap())),
                false,
            ),
            '"' => {
                let mut is_escaped = true;
                let end = text.find(|c| {
                    let is_end = c == '"' && !is_escaped;
                    is_escaped = c == '\\' && !is_escaped;
                    is_end
                });
                (end.expect("the string ends") + 1, false)
            }
            '\'' if text.starts_with("'\\") => (through(3, "'"), false),
            '\'' if text.chars().nth(2) == Some('\'') => (through(1, "'"), false),
            ':' if text.starts_with("::") => (2, true),
            _ if is_word(text) => (
                text.find(|c: char| !c.is_alphanumeric() && c != '_')
                    .unwrap_or(text.len()),
                true,
            ),
            _ => (first.len_utf8(), !first.is_whitespace()),
        };
        tokens.extend(is_kept.then(|| &text[..len]));
        text = &text[len..];
    }
    tokens
}
