//! Holds the source to docs/architecture.md. It reads the text of `src/`, and leaves out what only tests compile.

#[path = "architecture/source.rs"]
mod source;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use source::{Module, read, read_module};

/// The modules that talk to a person, and decide how the process ends. All others lie below them.
const FRONT: [&str; 4] = ["cli", "remote", "local", "terminal"];

static SOURCE: LazyLock<Vec<Module>> = LazyLock::new(|| {
    let mut modules = Vec::new();
    read_module(Vec::new(), &read("src/lib.rs"), &mut modules);
    modules
});

#[test]
fn every_module_has_a_row_and_every_row_a_module() {
    let modules: BTreeSet<_> = imports().into_keys().collect();
    assert_eq!(table().into_keys().collect::<BTreeSet<_>>(), modules);
}

#[test]
fn a_module_imports_only_what_its_row_lists() {
    let table = table();
    assert_none(|module| {
        let listed = table.get(&module.unit());
        module.imports().into_iter().filter(|unit| listed.is_none_or(|listed| !listed.contains(unit))).collect()
    });
}

#[test]
fn a_row_lists_only_what_its_module_imports() {
    let imports = imports();
    let mut unused = Vec::new();
    for (unit, listed) in table() {
        let imported = imports.get(&unit).cloned().unwrap_or_default();
        unused.extend(listed.difference(&imported).map(|other| format!("{unit} does not import {other}")));
    }
    assert!(unused.is_empty(), "{unused:#?}");
}

#[test]
fn imports_form_no_cycle() {
    assert_eq!(cycle(&imports()), None);
}

#[test]
fn only_the_client_knows_api_paths() {
    assert_none(|module| {
        if module.unit() == "k8s/client" {
            return Vec::new();
        }
        module.literals.iter().filter(|literal| has_api_path(literal)).cloned().collect()
    });
}

#[test]
fn only_playbook_and_faults_tell_steps_apart() {
    assert_none(|module| {
        if module.is_in(&["playbook", "faults"]) {
            return Vec::new();
        }
        module.paths_where(|path| path.split_last().is_some_and(|(_, before)| before.iter().any(|it| it == "Step")))
    });
}

#[test]
fn analysis_imports_no_wording() {
    assert_none(|module| {
        if !module.is_in(&["analysis"]) {
            return Vec::new();
        }
        module.imports().into_iter().filter(|unit| unit == "text" || unit == "report").collect()
    });
}

#[test]
fn model_uses_no_crate_but_serde() {
    let others: Vec<_> = dependencies().into_iter().filter(|name| name != "serde").collect();
    assert!(others.contains(&"k8s_openapi".to_owned()), "{others:?}");
    assert_none(|module| {
        if !module.is_in(&["model"]) {
            return Vec::new();
        }
        module.paths_where(|path| others.contains(&path[0]))
    });
}

#[test]
fn only_cli_and_remote_use_clap() {
    assert_none(|module| {
        if module.is_in(&["cli", "remote"]) {
            return Vec::new();
        }
        module.paths_where(|path| path[0] == "clap" || path[0] == "clap_complete")
    });
}

#[test]
fn drill_and_all_below_it_own_no_terminal_signal_or_exit() {
    let forbidden = [
        "crate::terminal",
        "console::Term",
        "indicatif",
        "io::stdin",
        "io::stdout",
        "io::stderr",
        "io::IsTerminal",
        "tokio::signal",
        "Exit",
        "ExitCode",
        "process::exit",
        "process::abort",
    ];
    assert_none(|module| {
        if module.is_in(&FRONT) {
            return Vec::new();
        }
        let has = |path: &[String], part: &str| format!("::{}::", path.join("::")).contains(&format!("::{part}::"));
        let mut found = module.paths_where(|path| forbidden.iter().any(|part| has(path, part)));
        let prints = |name: &&String| ["print", "println", "eprint", "eprintln", "dbg"].contains(&name.as_str());
        found.extend(module.macros.iter().filter(prints).map(|name| format!("{name}!")));
        found
    });
}

#[test]
fn the_library_exports_only_cli() {
    let root = SOURCE.iter().find(|module| module.name.is_empty()).unwrap();
    assert_eq!(root.public_items, ["mod cli"]);
}

#[test]
fn the_reader_finds_every_form_of_import_and_none_in_tests_or_comments() {
    let text = r#"
        //! `crate::in_a_doc` and "/api/v1"
        use crate::{a, k8s::{client::Cluster, sim}, b::{self as c, D}};
        use super::{super::e::F, sibling};
        #[serde(with = "crate::g::h")]
        pub struct S { #[cfg(test)] x: crate::in_a_field::T, y: Vec<crate::i::T> }
        pub(crate) fn f() { println!("{}", $crate::j::k::<u8>()); ::clap::go("/apis/x") } // crate::in_a_comment
        mod inner { use super::super::super::l; use super::super::not_out; }
        #[cfg(test)] use crate::in_a_test;
        #[cfg(test)] pub mod tests { use crate::in_a_test; }
        #[cfg(test)] fn helper<A, B>() { crate::in_a_test::go() }
        fn last() { crate::m::go() }
    "#;
    let mut modules = Vec::new();
    read_module(vec!["own".into(), "file".into()], text, &mut modules);
    let imports: BTreeSet<_> = modules.iter().flat_map(Module::imports).collect();
    assert_eq!(Vec::from_iter(imports), ["a", "b", "e", "g", "i", "j", "k8s/client", "k8s/sim", "l", "m"]);
    let file = modules.last().unwrap();
    assert_eq!(file.paths_where(|path| path[0] == "clap"), ["clap::go"]);
    assert_eq!(file.literals.iter().filter(|it| has_api_path(it)).collect::<Vec<_>>(), [r#""/apis/x""#]);
    assert_eq!((&file.macros[..], &file.public_items[..]), (&["println".to_owned()][..], &["struct S".to_owned()][..]));
}

#[test]
fn a_cycle_is_found_and_a_diamond_is_none() {
    let graph = |rows: &[(&str, &str)]| -> Graph {
        rows.iter().map(|(unit, to)| (unit.to_string(), to.split_whitespace().map(Into::into).collect())).collect()
    };
    assert_eq!(cycle(&graph(&[("a", "b c"), ("b", "d"), ("c", "d"), ("d", "")])), None);
    assert_eq!(cycle(&graph(&[("a", "b"), ("b", "c"), ("c", "d"), ("d", "b")])).as_deref(), Some("b -> c -> d -> b"));
}

/// Fails with every breach that `check` finds, each beside its module.
#[track_caller]
fn assert_none(check: impl Fn(&Module) -> Vec<String>) {
    let mut breaches = BTreeSet::new();
    for module in SOURCE.iter() {
        breaches.extend(check(module).into_iter().map(|breach| format!("{}: {breach}", module.name.join("::"))));
    }
    assert!(breaches.is_empty(), "{breaches:#?}");
}

fn has_api_path(literal: &str) -> bool {
    ["/api/", "/apis/", "\"/api\"", "\"/apis\""].iter().any(|start| literal.contains(start))
}

/// What each unit imports. A unit is a top-level module, or a module directly in `k8s`.
type Graph = BTreeMap<String, BTreeSet<String>>;

/// The graph of the source.
fn imports() -> Graph {
    let mut graph = Graph::new();
    for module in SOURCE.iter().filter(|module| !module.name.is_empty()) {
        graph.entry(module.unit()).or_default().extend(module.imports());
    }
    graph
}

/// The graph of the table under `## Modules`.
fn table() -> Graph {
    let page = read("docs/architecture.md");
    let (_, section) = page.split_once("\n## Modules\n").expect("the page has a section on modules");
    let mut rows = section.lines().skip_while(|line| !line.starts_with('|')).take_while(|line| line.starts_with('|'));
    assert_eq!(rows.next(), Some("| Module | Does | Imports |"));
    let mut graph = Graph::new();
    for row in rows.skip(1) {
        let ["", unit, _, imports, ""] = row.split('|').collect::<Vec<_>>()[..] else { panic!("not a row: {row}") };
        let imports = imports.split('`').skip(1).step_by(2).map(str::to_owned).collect();
        assert_eq!(graph.insert(unit.trim().trim_matches('`').to_owned(), imports), None, "a second row: {row}");
    }
    graph
}

/// One cycle of a graph, if it has any.
fn cycle(graph: &Graph) -> Option<String> {
    // Without the units that import nothing that is left, each one that remains leads on to another.
    let mut left: BTreeSet<_> = graph.keys().collect();
    while let Some(leaf) = left.iter().copied().find(|unit| graph[*unit].iter().all(|other| !left.contains(other))) {
        left.remove(leaf);
    }
    let mut trail = vec![left.first()?.as_str()];
    loop {
        let next = graph[trail[trail.len() - 1]].iter().find(|other| left.contains(other))?;
        if let Some(start) = trail.iter().position(|unit| unit == next) {
            return Some(format!("{} -> {next}", trail[start..].join(" -> ")));
        }
        trail.push(next);
    }
}

/// The crates that the product depends on, as code names them.
fn dependencies() -> Vec<String> {
    let manifest = read("Cargo.toml");
    let lines = manifest.lines().skip_while(|line| *line != "[dependencies]").skip(1);
    let entries = lines.take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once(" = "));
    entries.map(|(name, _)| name.replace('-', "_")).collect()
}
