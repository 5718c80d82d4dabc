//! An earlier release, as `make release-build` leaves it under `target/releases`.

use std::path::PathBuf;

use crate::workspace::{Stage, new_folder, run, skip, target};

/// The commit of 0.1.0.
pub const FIRST: &str = "bfa595a";
/// The commit of 0.2.0.
pub const SECOND: &str = "c2bb9a0";
/// The commit of 0.3.0.
pub const THIRD: &str = "7e00bbe";
pub const ALL: [&str; 3] = [FIRST, SECOND, THIRD];

pub fn tree(commit: &str) -> PathBuf {
    let tree = target().join("releases").join(commit);
    if !tree.join("target/release/gpu-probe").exists() {
        skip(&format!("the release {commit} is not built: run make release-build"));
    }
    tree
}

/// A copy of its gpu-probe that the servers' user can run.
pub fn probe(commit: &str) -> PathBuf {
    let copy = new_folder().join("gpu-probe");
    run(std::process::Command::new("install").arg(tree(commit).join("target/release/gpu-probe")).arg(&copy));
    copy
}

pub fn install(commit: &str, stage: &Stage) {
    let tree = tree(commit);
    let module = tree.join(format!("target/pg{}/gpu_config.so", stage.server_info("major")));
    if stage.server_info("engine") == "postgresql" && !module.exists() {
        skip(&format!("the release {commit} is not built for this server: run make release-build"));
    }
    run(stage.make().current_dir(tree).env_remove("CARGO_TARGET_DIR").arg("install-files"));
}
