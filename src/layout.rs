//! Holds the rules of the source tree: the two processes stay apart, and no modules import each other.
//!
//! Every path that begins with `crate`, `super` or `self` counts, in a `use` or in code. A path that a
//! module only re-exports counts as one to the module that defines the item. Tests are left out.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{
    Item, UseTree,
    visit::{self, Visit},
};

type ModulePath = Vec<String>;

#[derive(Default)]
struct Module {
    /// The paths that it names, from the crate's root.
    paths: Vec<ModulePath>,
    /// The path behind each name that it imports.
    imports: BTreeMap<String, ModulePath>,
}

struct Reader<'a> {
    path: &'a [String],
    children: Vec<String>,
    module: Module,
}

impl Reader<'_> {
    fn absolute(&self, segments: &[String]) -> Option<ModulePath> {
        let first = segments.first()?;
        let is_own = ["crate", "super", "self"].contains(&first.as_str()) || self.children.contains(first);
        let mut path = self.path.to_vec();
        for segment in segments {
            match segment.as_str() {
                "crate" => path.clear(),
                "super" => _ = path.pop(),
                "self" => {}
                _ => path.push(segment.clone()),
            }
        }
        is_own.then_some(path)
    }

    fn read_use(&mut self, tree: &UseTree, mut segments: ModulePath) {
        let name = match tree {
            UseTree::Path(path) => {
                segments.push(path.ident.to_string());
                return self.read_use(&path.tree, segments);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.read_use(tree, segments.clone()));
            }
            UseTree::Name(name) => Some((&name.ident, &name.ident)),
            UseTree::Rename(rename) => Some((&rename.ident, &rename.rename)),
            UseTree::Glob(_) => None,
        };
        segments.extend(name.map(|(original, _)| original.to_string()));
        if let Some(path) = self.absolute(&segments) {
            self.module.imports.extend(name.map(|(_, here)| (here.to_string(), path.clone())));
            self.module.paths.push(path);
        }
    }
}

impl<'ast> Visit<'ast> for Reader<'_> {
    fn visit_item(&mut self, item: &'ast Item) {
        match item {
            Item::Use(item) if !is_for_tests(&item.attrs) => self.read_use(&item.tree, Vec::new()),
            Item::Use(_) | Item::Mod(_) => {}
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_visibility(&mut self, _: &'ast syn::Visibility) {}

    fn visit_path(&mut self, path: &'ast syn::Path) {
        let segments = Vec::from_iter(path.segments.iter().map(|segment| segment.ident.to_string()));
        if segments.len() > 1 {
            self.module.paths.extend(self.absolute(&segments));
        }
        visit::visit_path(self, path);
    }
}

fn is_for_tests(attributes: &[syn::Attribute]) -> bool {
    let condition = |attribute: &syn::Attribute| Some(attribute.meta.require_list().ok()?.tokens.to_string());
    attributes
        .iter()
        .filter(|attribute| attribute.path().is_ident("cfg"))
        .filter_map(condition)
        .any(|condition| condition.contains("test"))
}

/// Reads the module in `file`, whose children are in `dir`, and every module below it.
fn read(file: &Path, dir: &Path, path: ModulePath, modules: &mut BTreeMap<ModulePath, Module>) {
    let source = syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap();
    let children = Vec::from_iter(source.items.iter().filter_map(|item| match item {
        Item::Mod(child) if child.content.is_none() && !is_for_tests(&child.attrs) => {
            Some(child.ident.to_string())
        }
        _ => None,
    }));
    for child in &children {
        let flat = dir.join(format!("{child}.rs"));
        let file = if flat.exists() { flat } else { dir.join(child).join("mod.rs") };
        read(&file, &dir.join(child), [&path[..], std::slice::from_ref(child)].concat(), modules);
    }
    let mut reader = Reader { path: &path, children, module: Module::default() };
    reader.visit_file(&source);
    let module = reader.module;
    modules.insert(path, module);
}

/// The module that defines what a path names.
fn defining_module(path: &[String], modules: &BTreeMap<ModulePath, Module>) -> ModulePath {
    let length = (0..=path.len()).rfind(|&length| modules.contains_key(&path[..length])).unwrap();
    match path.get(length).and_then(|name| modules[&path[..length]].imports.get(name)) {
        Some(target) => defining_module(&[target, &path[length + 1..]].concat(), modules),
        None => path[..length].to_vec(),
    }
}

/// Each import between two modules, as one between their first ancestors that differ. A module and its
/// own child stand for themselves.
fn imports(src: &Path) -> BTreeSet<(String, String)> {
    let mut modules = BTreeMap::new();
    read(&src.join("lib.rs"), src, Vec::new(), &mut modules);
    let mut imports = BTreeSet::new();
    for (from, module) in &modules {
        for to in module.paths.iter().map(|path| defining_module(path, &modules)).filter(|to| to != from) {
            let depth = from.iter().zip(&to).take_while(|(one, other)| one == other).count() + 1;
            let name = |path: &[String]| path[..depth.min(path.len())].join("::");
            imports.insert((name(from), name(&to)));
        }
    }
    imports
}

/// The imports that are part of a cycle.
fn in_cycles(imports: &BTreeSet<(String, String)>) -> Vec<String> {
    let reaches = |start: &String, goal: &String| {
        let mut seen = BTreeSet::from([start]);
        let mut pending = vec![start];
        while let Some(module) = pending.pop() {
            pending.extend(
                imports.iter().filter(|(from, to)| from == module && seen.insert(to)).map(|(_, to)| to),
            );
        }
        seen.contains(goal)
    };
    imports
        .iter()
        .filter(|(from, to)| reaches(to, from))
        .map(|(from, to)| format!("{from} -> {to}"))
        .collect()
}

fn imports_in(folder: &str) -> BTreeSet<(String, String)> {
    imports(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder))
}

#[test]
fn the_host_and_the_worker_never_import_each_other() {
    let is_part = |name: &str| ["host", "shared", "worker"].contains(&name);
    let between_parts =
        Vec::from_iter(imports_in("src").into_iter().filter(|(from, to)| is_part(from) && is_part(to)));
    assert_eq!(between_parts, [("host".into(), "shared".into()), ("worker".into(), "shared".into())]);
}

#[test]
fn no_modules_import_each_other_at_any_depth() {
    for folder in ["src", "kernels/src"] {
        assert_eq!(in_cycles(&imports_in(folder)), Vec::<String>::new());
    }
}

#[test]
fn a_cycle_is_found_through_a_re_export_and_in_a_deeper_module() {
    let src = tempfile::tempdir().unwrap();
    fs::create_dir_all(src.path().join("a/c")).unwrap();
    for (file, source) in [
        ("lib.rs", "mod a;"),
        ("a/mod.rs", "mod b; mod c; pub use b::B;"),
        ("a/b.rs", "pub struct B(super::c::d::D);"),
        ("a/c/mod.rs", "pub mod d;"),
        ("a/c/d.rs", "use crate::a::{B}; pub struct D(Box<B>);"),
    ] {
        fs::write(src.path().join(file), source).unwrap();
    }
    assert_eq!(in_cycles(&imports(src.path())), ["a::b -> a::c", "a::c -> a::b"]);
}
