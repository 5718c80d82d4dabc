//! What `docs/contributing/architecture.md` says of the source.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

use harness::host::{Host, gpus};
use harness::workspace::{repository, run};
use syn::{Item, UseName, UseRename, UseTree};

/// By module path, such as `worker::amd`.
fn probe_sources() -> BTreeMap<String, String> {
    let root = repository().join("probe/src");
    let files = run(Command::new("find").current_dir(&root).args(["-name", "*.rs", "-printf", "%P\n"]));
    let modules = files.lines().filter(|file| !["lib.rs", "main.rs"].contains(file));
    modules
        .map(|file| (file.trim_end_matches(".rs").replace('/', "::"), fs::read_to_string(root.join(file)).unwrap()))
        .collect()
}

/// Each path that a `use` names.
fn paths_in(tree: &UseTree) -> Vec<String> {
    match tree {
        UseTree::Path(path) => paths_in(&path.tree).iter().map(|rest| format!("{}::{rest}", path.ident)).collect(),
        UseTree::Group(group) => group.items.iter().flat_map(paths_in).collect(),
        UseTree::Name(UseName { ident }) | UseTree::Rename(UseRename { ident, .. }) => vec![ident.to_string()],
        UseTree::Glob(_) => vec!["*".into()],
    }
}

/// The modules that this one declares or imports from.
fn imports(module: &str, sources: &BTreeMap<String, String>) -> BTreeSet<String> {
    let parent = module.rsplit_once("::").map_or(String::new(), |(parent, _)| format!("{parent}::"));
    let mut paths = Vec::new();
    let mut items = syn::parse_file(&sources[module]).unwrap().items;
    while let Some(item) = items.pop() {
        match item {
            Item::Mod(child) => match child.content {
                None => paths.push(format!("{module}::{}", child.ident)),
                Some((_, inner)) if child.ident != "tests" => items.extend(inner),
                Some(_) => {}
            },
            Item::Use(import) => {
                for path in paths_in(&import.tree) {
                    paths.extend(path.strip_prefix("crate::").map(String::from));
                    paths.extend(path.strip_prefix("super::").map(|rest| format!("{parent}{rest}")));
                }
            }
            _ => {}
        }
    }
    let module_of = |path: &String| {
        let candidates = sources.keys().filter(|known| format!("{path}::").starts_with(&format!("{known}::")));
        candidates.max_by_key(|known| known.len()).cloned()
    };
    paths.iter().filter_map(module_of).filter(|imported| imported != module).collect()
}

/// Takes away modules that import nothing that is left. Whatever stays is in a circle, or leans on one.
fn tangled(sources: &BTreeMap<String, String>) -> Vec<String> {
    let mut left: BTreeMap<_, _> = sources.keys().map(|module| (module.clone(), imports(module, sources))).collect();
    loop {
        let free = left.iter().find(|(_, imported)| imported.iter().all(|module| !left.contains_key(module)));
        match free.map(|(module, _)| module.clone()) {
            Some(module) => left.remove(&module),
            None => return left.into_keys().collect(),
        };
    }
}

#[apply(case)]
fn no_import_circles() {
    let mut sources = probe_sources();
    assert_eq!(tangled(&sources), [""; 0]);
    sources.get_mut("model::inventory").unwrap().push_str("use crate::family::Family;");
    assert!(tangled(&sources).contains(&"model::inventory".into()));
}

#[apply(case)]
fn only_a_supervisor_reaches_driver_code() {
    let sources = probe_sources();
    let is_driver_code = |module: &String| module.starts_with("worker") && module != "worker::protocol";
    let outside = sources.keys().filter(|module| !module.starts_with("worker"));
    let callers: Vec<_> = outside.filter(|module| imports(module, &sources).iter().any(is_driver_code)).collect();
    assert_eq!(callers, ["device_test::run", "supervise::collector"]);
}

/// The modules under any of `layers` that import from one under any of `others`.
fn importers(layers: &[&str], others: &[&str]) -> Vec<String> {
    let is_under = |module: &str, layers: &[&str]| layers.contains(&module.split("::").next().unwrap());
    let sources = probe_sources();
    let imports_other = |module: &&String| imports(module, &sources).iter().any(|other| is_under(other, others));
    sources.keys().filter(|module| is_under(module, layers)).filter(imports_other).cloned().collect()
}

#[apply(case)]
fn judging_reads_nothing() {
    assert_eq!(importers(&["assess", "checks"], &["os", "read", "state", "supervise", "worker"]), [""; 0]);
    assert_eq!(importers(&["settings"], &["checks"]), [""; 0]);
    assert_eq!(importers(&["collect"], &["read"]), ["collect"]);
    for (module, source) in probe_sources() {
        let is_judging = module.starts_with("assess") || module.starts_with("checks");
        let reads = ["std::fs", "std::env", "nix::"].iter().any(|library| source.contains(library));
        assert!(!(is_judging && reads), "{module}");
    }
}

#[apply(case)]
fn only_the_state_writes_files() {
    let ways = ["OpenOptions", "File::create", "File::options", "fs::write", "fs::rename", "fs::remove_", "create_dir"];
    let mut writers = probe_sources();
    writers.retain(|_, source| ways.iter().any(|way| source.contains(way)));
    // The last opens /dev/null.
    assert_eq!(Vec::from_iter(writers.keys()), ["state::file", "state::mailbox", "state::scans", "supervise::process"]);
}

#[apply(case)]
fn saved_reading_is_judged_alike_without_its_host() {
    let host = Host::new(&gpus(2));
    host.set("gpus/1/ecc_errors", 1);
    let judge = |arguments: &[&str]| {
        let mut program = Command::new(env!("CARGO_BIN_EXE_saved-reading"));
        run(program.args(arguments).arg(host.folder.join("reading.json")).arg("--config").arg(host.conf_file()))
    };
    let live = judge(&["--save"]);
    assert_has!(live, "ecc_uncorrectable");
    host.reset(&gpus(0));
    assert_eq!(judge(&[]), live);
}
