//! Greenplum's coordinator leaves an order in a file of a segment, as the command that runs the probe there is fixed.

use std::fs;
use std::io;
use std::path::Path;
use std::time::Duration;

use super::file;

const PREFIX: &str = "gpu_config.order.";
/// A call that is cancelled may leave its order behind.
const MAX_AGE: Duration = Duration::from_secs(3600);

/// `number` tells the orders of sessions apart.
pub fn take(data_dir: &Path, number: u32) -> io::Result<String> {
    let folder = file::temporary_folder(data_dir);
    let own = folder.join(format!("{PREFIX}{number}"));
    let order = fs::read_to_string(&own)?;
    for entry in fs::read_dir(folder)?.flatten() {
        let age = entry.metadata().and_then(|metadata| metadata.modified()).ok().and_then(|time| time.elapsed().ok());
        if entry.path() == own || (entry.file_name().to_string_lossy().starts_with(PREFIX) && age > Some(MAX_AGE)) {
            let _ = fs::remove_file(entry.path());
        }
    }
    Ok(order)
}
