//! The extension in a folder outside the server's, as in an image volume of CloudNativePG.

use std::process::Command;

use harness::host::{Host, gpus, uuid};
use harness::server::{Server, pg_config};
use harness::workspace::{Stage, make, new_folder, run, skip};

use crate::manual;

#[apply(case)]
fn lists_and_fences_from_a_read_only_folder_with_no_alter_system() {
    let (stage, folder, host) = (Stage::of(&pg_config()), new_folder(), Host::new(&gpus(2)));
    if stage.server_info("major").parse::<u32>().unwrap() < 18 {
        skip("this server has no extension_control_path");
    }
    // The tests have built it already.
    run(make(&pg_config()).args(["--old-file=all", "install-folder"]).arg(format!("FOLDER={}", folder.display())));
    run(Command::new("chmod").args(["-R", "a-w"]).arg(&folder));
    let mut server = Server::prepare(&stage.bin, &host);
    let settings = manual::recipe_on("install.md", "PostgreSQL", "ini").concat();
    server.configure(&settings.replace("/extensions/gpu_config", folder.to_str().unwrap()));
    server.configure("allow_alter_system = off");
    server.start();

    let mut db = server.db();
    db.rows("CREATE EXTENSION gpu_history CASCADE");
    db.rows("SELECT gpu_history.take_sample()");
    assert_eq!(db.listing("nvidia").len(), 2);
    db.rows(&format!("SELECT gpu_config.fence('{}')", uuid(1)));
    assert_eq!(db.listing("nvidia").len(), 1);
    assert!(!stage.bin.join("gpu-probe").exists());
    run(Command::new("chmod").args(["-R", "u+w"]).arg(&folder));
}
