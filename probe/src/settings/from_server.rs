//! What a server tells the probe besides its settings. It uses the environment, which an older probe ignores, where a
//! new flag would stop it.

use std::env;

/// Set by the module where the caller may not see the settings that are paths.
pub const HIDE_PATHS: &str = "GPU_CONFIG_HIDE_PATHS";
/// Set by the module on a node of a Citus cluster.
pub const IN_CLUSTER: &str = "GPU_CONFIG_IN_CLUSTER";
/// The names under `gpu_config.` that the server has a value for and the module does not know, as a comma list. The
/// module always sets it.
pub const UNKNOWN_SETTINGS: &str = "GPU_CONFIG_UNKNOWN_SETTINGS";
/// Greenplum sets this for the command of an external table, which cannot know who reads it.
const GREENPLUM_SEGMENT: &str = "GP_SEGMENT_ID";

fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some()
}

pub fn is_module() -> bool {
    is_set(UNKNOWN_SETTINGS)
}

pub fn hides_paths() -> bool {
    is_set(HIDE_PATHS) || is_set(GREENPLUM_SEGMENT)
}

pub fn is_in_cluster() -> bool {
    is_set(IN_CLUSTER) || is_set(GREENPLUM_SEGMENT)
}

pub fn unknown_settings() -> Vec<String> {
    env::var(UNKNOWN_SETTINGS).unwrap_or_default().split_terminator(',').map(String::from).collect()
}
