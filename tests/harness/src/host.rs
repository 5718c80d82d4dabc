//! A simulated host: a scenario for the stand-ins, and a tree for `host_root`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::workspace::{NOBODY, as_server_user, built, new_folder, open_to_all};

pub const DRIVER: &str = "535.104.05";
const MACHINE_NAME: &str = "proc/sys/kernel/hostname";

/// A healthy P100.
pub fn gpu(index: usize) -> Value {
    json!({
        "name": "Tesla P100-PCIE-16GB", "uuid": uuid(index), "bus_id": format!("0000:{:02x}:00.0", 0x1a + index),
        "capability": [6, 0], "minor": index, "serial": format!("032{index}"), "memory_mib": 16384, "used_mib": 5,
        "utilization": 3, "temperature": 41, "watts": 30, "memory_temperature": 44, "vbios": "86.00.52.00.02",
    })
}

pub fn uuid(index: usize) -> String {
    format!("GPU-{index:02x}abcdef-2501-f6ee-4754-069dda256fb2")
}

pub fn gpus(count: usize) -> Value {
    json!({ "driver": DRIVER, "gpus": (0..count).map(gpu).collect::<Vec<_>>() })
}

/// As `gpus`, with UUIDs that no other host of a cluster has.
pub fn gpus_of_host(number: usize, count: usize) -> Value {
    let mut scenario = gpus(count);
    for index in 0..count {
        scenario["gpus"][index]["uuid"] = uuid_on_host(number, index).into();
    }
    scenario
}

pub fn uuid_on_host(number: usize, index: usize) -> String {
    uuid(index).replace("abcdef", &format!("{number:06x}"))
}

/// The fault of a call that returns this NVML code.
pub fn code(number: u32) -> Value {
    json!({ "code": number })
}

/// A MIG instance. Its UUID is `mig_uuid(number)`.
pub fn instance(profile: &str, number: usize) -> Value {
    json!({ "name": profile, "uuid": mig_uuid(number), "memory_mib": 4864, "used_mib": 12 })
}

pub fn mig_uuid(number: usize) -> String {
    uuid(0x80 + number).replace("GPU", "MIG")
}

pub struct Host {
    pub folder: PathBuf,
    /// The postmasters that `configure` reloads.
    followers: Mutex<Vec<Pid>>,
    has_state_dir: bool,
}

pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Host {
    /// The scenario's GPUs are also put on its PCI bus.
    pub fn new(scenario: &Value) -> Host {
        let host = Host { folder: new_folder(), followers: Mutex::default(), has_state_dir: true };
        fs::create_dir(host.state()).unwrap();
        if nix::unistd::geteuid().is_root() {
            chown(host.state(), Some(NOBODY), None).unwrap();
        }
        for library in ["libnvidia-ml.so.1", "libcuda.so.1"] {
            symlink(built("libstand_in.so"), host.folder.join(library)).unwrap();
        }
        symlink(built("stand-in-tool"), host.folder.join("nvidia-smi")).unwrap();
        host.reset(scenario);
        host
    }

    pub fn reset(&self, scenario: &Value) {
        let name = fs::read_to_string(self.root().join(MACHINE_NAME));
        let _ = fs::remove_dir_all(self.root());
        if let Ok(name) = name {
            self.write(MACHINE_NAME, name);
        }
        fs::create_dir_all(self.root().join("sys/bus/pci/devices")).unwrap();
        // The stand-in gives this namespace's pids, so it is the host's as far as the tests go.
        self.write("proc/2/comm", "kthreadd\n");
        self.play(scenario);
        for gpu in scenario["gpus"].as_array().into_iter().flatten() {
            self.add_pci(gpu["bus_id"].as_str().unwrap(), [0x10de, 0x15f8, 0x0302], Some("nvidia"));
        }
        self.configure("");
        self.forget_calls();
        self.forget_cards();
    }

    /// The folder of its record.
    pub fn state(&self) -> PathBuf {
        self.folder.join("state")
    }

    /// For the files of a release that has no such setting. The record is then in the data directory.
    pub fn without_state_dir(mut self) -> Host {
        self.has_state_dir = false;
        self.configure("");
        self
    }

    /// Takes out of its record all but the claims.
    pub fn forget_cards(&self) {
        for file in ["cards", "hosts"].into_iter().flat_map(|part| fs::read_dir(self.state().join(part))).flatten() {
            let path = file.unwrap().path();
            if !path.to_string_lossy().contains(".claims.") {
                let _ = fs::remove_file(path);
            }
        }
    }

    /// Gives the machine a name of its own, which outlasts `reset`.
    pub fn named(self, name: &str) -> Host {
        self.write(MACHINE_NAME, format!("{name}\n"));
        self
    }

    /// Changes what the driver says, and leaves the bus as it is.
    pub fn play(&self, scenario: &Value) {
        fs::write(self.folder.join("scenario.draft"), scenario.to_string()).unwrap();
        fs::rename(self.folder.join("scenario.draft"), self.folder.join("scenario.json")).unwrap();
    }

    /// Changes the part of the scenario at a path such as `gpus/3/faults/handle`.
    pub fn set(&self, path: &str, value: impl Into<Value>) -> &Host {
        let mut scenario: Value =
            serde_json::from_slice(&fs::read(self.folder.join("scenario.json")).unwrap()).unwrap();
        let place = path.split('/').fold(&mut scenario, |place, key| match key.parse::<usize>() {
            Ok(position) => &mut place[position],
            Err(_) => &mut place[key],
        });
        *place = value.into();
        self.play(&scenario);
        self
    }

    /// Adds a stand-in for a vendor's tool, which gives one reply to any arguments.
    pub fn add_tool(&self, name: &str, reply: Value) {
        let _ = symlink(built("stand-in-tool"), self.folder.join(name));
        self.set("replies/*", reply);
    }

    pub fn root(&self) -> PathBuf {
        self.folder.join("root")
    }

    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) {
        let path = self.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn link(&self, path: &str, target: impl AsRef<Path>) {
        let path = self.root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let _ = fs::remove_file(&path);
        symlink(target, path).unwrap();
    }

    /// Ids are the vendor, the device and the class. Returns the function's folder under the root.
    pub fn add_pci(&self, bus_id: &str, [vendor, device, class]: [u32; 3], driver: Option<&str>) -> String {
        let folder = format!("sys/bus/pci/devices/{bus_id}");
        self.write(&format!("{folder}/vendor"), format!("{vendor:#06x}\n"));
        self.write(&format!("{folder}/device"), format!("{device:#06x}\n"));
        self.write(&format!("{folder}/class"), format!("{class:#06x}00\n"));
        let alias = format!(
            "pci:v{vendor:08X}d{device:08X}sv00000000sd00000000bc{:02X}sc{:02X}i00\n",
            class >> 8,
            class & 0xff
        );
        self.write(&format!("{folder}/modalias"), alias);
        self.write(&format!("{folder}/numa_node"), "-1\n");
        if let Some(driver) = driver {
            self.link(&format!("{folder}/driver"), format!("../../drivers/{driver}"));
        }
        folder
    }

    /// A plain file plays the node. `node` is a path under /dev.
    pub fn add_node(&self, node: &str, mode: u32) {
        let path = format!("dev/{node}");
        let _ = fs::remove_file(self.root().join(&path));
        self.write(&path, "");
        fs::set_permissions(self.root().join(path), fs::Permissions::from_mode(mode)).unwrap();
    }

    /// Makes a PCI device's folder a link into the tree of bridges, as it is in a real sysfs.
    pub fn move_below_bridge(&self, bus_id: &str, route: &str) {
        let listed = format!("sys/bus/pci/devices/{bus_id}");
        let real = self.root().join(format!("sys/devices/{route}/{bus_id}"));
        fs::create_dir_all(real.parent().unwrap()).unwrap();
        fs::rename(self.root().join(&listed), &real).unwrap();
        self.link(&listed, real);
    }

    /// Lets a real process and its ancestors be seen in this host's /proc.
    pub fn show_process(&self, pid: u32) {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        self.link(&format!("proc/{pid}"), format!("/proc/{pid}"));
        match status.lines().find_map(|line| line.strip_prefix("PPid:")).unwrap().trim().parse().unwrap() {
            0..=2 => {}
            parent => self.show_process(parent),
        }
    }

    /// Gives this host a library that lacks some symbols, as an old driver's does.
    pub fn remove_symbols(&self, symbols: &[&str]) {
        self.remove_symbols_from("libnvidia-ml.so.1", symbols);
    }

    pub fn remove_symbols_from(&self, file_name: &str, symbols: &[&str]) {
        let mut library = fs::read(built("libstand_in.so")).unwrap();
        for symbol in symbols {
            let name = format!("\0{symbol}\0").into_bytes();
            let start = library.windows(name.len()).position(|bytes| bytes == name).unwrap();
            library[start + 1] = b'_';
        }
        fs::remove_file(self.folder.join(file_name)).unwrap();
        fs::write(self.folder.join(file_name), library).unwrap();
    }

    /// What a server's postgresql.conf includes, and `probe` passes as --config.
    pub fn conf_file(&self) -> PathBuf {
        self.folder.join("settings.conf")
    }

    /// Points the settings at this host's stand-ins, then adds `more`.
    pub fn configure(&self, more: &str) {
        let folder = self.folder.display();
        let state_dir =
            if self.has_state_dir { format!("gpu_config.state_dir = '{folder}/state'") } else { String::new() };
        let settings = format!(
            "gpu_config.nvml_path = '{folder}'\ngpu_config.nvidia_smi_path = '{folder}'\n\
             gpu_config.host_root = '{folder}/root'\n{state_dir}\ngpu_config.max_age = 0\n{more}\n"
        );
        let draft = self.folder.join("settings.draft");
        fs::write(&draft, settings).unwrap();
        fs::rename(draft, self.conf_file()).unwrap();
        for &postmaster in self.followers.lock().unwrap().iter() {
            kill(postmaster, Signal::SIGHUP).unwrap();
        }
    }

    /// A postmaster reloads before it takes its next connection, so no test has to wait for that.
    pub fn reload_on_configure(&self, postmaster: i32) {
        self.followers.lock().unwrap().push(Pid::from_raw(postmaster));
    }

    /// The pid of each such call that the stand-ins have logged.
    pub fn calls(&self, name: &str) -> Vec<i32> {
        let log = fs::read_to_string(self.folder.join("calls.log")).unwrap();
        log.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok()).collect()
    }

    pub fn forget_calls(&self) {
        fs::write(self.folder.join("calls.log"), "").unwrap();
        open_to_all(&self.folder.join("calls.log"));
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = as_server_user(built("gpu-probe"));
        command.env("PATH", &self.folder).arg("--config").arg(self.conf_file()).args(arguments);
        command
    }

    pub fn probe(&self, arguments: &[&str]) -> Run {
        finish(&mut self.command(arguments))
    }

    pub fn lines(&self, source: &str) -> Vec<String> {
        self.probe(&["list", source]).stdout.lines().map(String::from).collect()
    }

    /// Columns of the devices that the fullest request finds.
    pub fn devices(&self, keys: &str) -> Vec<String> {
        columns(&self.report(&[])["devices"], keys)
    }

    pub fn report(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.probe(&[&["report"], arguments].concat()).stdout).unwrap()
    }
}

pub fn finish(command: &mut Command) -> Run {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    let code = output.status.code().unwrap_or_else(|| panic!("{command:?} ended by {}", output.status));
    Run { code, stdout, stderr }
}

/// The given keys of each object in a list, joined as `Db::rows` joins columns.
pub fn columns(list: &Value, keys: &str) -> Vec<String> {
    let cell = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let value_of =
        |object: &Value, key: &str| cell(object.get(key).unwrap_or_else(|| panic!("no key {key} in {object}")));
    let row = |object: &Value| keys.split(' ').map(|key| value_of(object, key)).collect::<Vec<_>>().join("|");
    list.as_array().unwrap().iter().map(row).collect()
}
