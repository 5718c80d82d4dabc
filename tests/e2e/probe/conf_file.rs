use std::fs;

use harness::host::{Host, columns, finish, gpus};
use harness::server::Server;
use harness::workspace::run;

/// The server's own reading of each file is the expected value.
#[apply(case)]
fn read_as_the_server_reads_it() {
    let host = Host::new(&gpus(0));
    let server = Server::on(&host);
    fs::create_dir(host.folder.join("conf.d")).unwrap();
    for (name, value) in [
        ("other.conf", "o"),
        ("conf.d/1.conf", "a"),
        ("conf.d/2.conf", "b"),
        ("conf.d/3.off", "c"),
        ("conf.d/.4.conf", "d"),
    ] {
        fs::write(host.folder.join(name), format!("gpu_config.allowed_devices = 'from {value}'")).unwrap();
    }
    for lines in [
        "gpu_config.allowed_devices = 'a#b' # 'c'",
        "  GPU_Config.Allowed_Devices\t'it''s'\r",
        r"gpu_config.allowed_devices='a\'b\\c\101'",
        "gpu_config.allowed_devices = first\ngpu_config.allowed_devices = last#x\n#gpu_config.allowed_devices = no",
        "gpu_config.allowed_devices = first\ninclude 'other.conf'\ninclude_if_exists 'absent.conf'",
        "include = 'other.conf'\ngpu_config.allowed_devices = -5x",
        "include_dir 'conf.d'",
        "include_if_exists 'other.conf/below'\ninclude_if_exists '/proc/1/environ'\ngpu_config.allowed_devices = 0x1F",
    ] {
        host.configure(lines);
        let mut postgres = server.tool("postgres");
        postgres.args(["-C", "gpu_config.allowed_devices", "-D"]).arg(&server.data);
        let value = run(postgres.arg(format!("--config-file={}", host.conf_file().display())));
        assert_has!(host.probe(&[]).stderr, format!("in \"{}\"", value.trim_end()));
    }
}

#[apply(case)]
fn unquoted_list_is_named() {
    let host = Host::new(&gpus(2));
    host.configure("gpu_config.allowed_devices = 0,1");
    assert_has!(host.probe(&[]).stderr, "line 6 of", "lacks quotes", "-v \"'0,1'\"");
}

#[apply(case)]
fn include_loop_is_refused() {
    let host = Host::new(&gpus(0));
    host.configure("include 'settings.conf'");
    assert_has!(host.probe(&[]).stderr, "nested more than 10 deep");
}

#[apply(case)]
fn misspelled_setting_is_reported() {
    let host = Host::new(&gpus(1));
    host.configure("gpu_config.alowed_devices = 'none'");
    assert_has!(
        columns(&host.report(&[])["problems"], "check_id detail")[0],
        "unknown_setting|gpu_config.alowed_devices"
    );
}

#[apply(case)]
fn random_values_are_taken_or_refused_as_by_the_server() {
    let host = Host::new(&gpus(0));
    let server = Server::on(&host);
    let mut random = fastrand::Rng::with_seed(1);
    let pieces =
        ["0x", "1", "1F", "e", "E", ".", "-", "+", "lib", "so", "é", "/", ":", "'", "\\", " ", "#", ",", "\x0c"];
    let mut values = ["lib.so", "1e1", "1.e+1", "0x1Fms", ".", "99999999999999999999"].map(String::from).to_vec();
    values
        .extend((0..300).map(|_| (0..random.usize(1..5)).map(|_| random.choice(pieces).unwrap()).collect::<String>()));
    for value in values {
        let line = format!("gpu_config.allowed_devices = {value}");
        host.configure(&line);
        let run = finish(server.tool("postgres").args(["-C", "gpu_config.allowed_devices", "-D"]).arg(&server.data));
        let servers = (run.code == 0).then(|| run.stdout.trim_end_matches('\n').to_string());
        assert_eq!(gpu_probe::settings::conf_line::split(&line).1, servers, "{value:?}");
    }
}
