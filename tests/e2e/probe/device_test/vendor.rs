//! Against NVIDIA's own files, which need no GPU. Each test is skipped unless its variable names them.
//! A variable may name several, parted by colons.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use harness::host::{Host, gpus};
use harness::workspace::{new_folder, repository, run, skip};

use super::{NO_CONTEXT, Results, quick};

/// The manual claims these, and all between them.
const OLDEST_GPU: &str = "sm_35";
const NEWEST_GPU: &str = "sm_121";

/// How the C types of `cuda.h` are spelled in `library.rs`.
const TYPES: [(&str, &str); 22] = [
    ("void", ""),
    ("int", "c_int"),
    ("int *", "*mut c_int"),
    ("unsigned int", "c_uint"),
    ("size_t", "usize"),
    ("size_t *", "*mut usize"),
    ("float *", "*mut f32"),
    ("const char *", "*const c_char"),
    ("void *", "*mut c_void"),
    ("void **", "*mut *mut c_void"),
    ("const void *", "*const c_void"),
    ("CUdevice", "c_int"),
    ("CUdevice *", "*mut c_int"),
    ("CUdevice_attribute", "c_uint"),
    ("CUdeviceptr", "u64"),
    ("CUdeviceptr *", "*mut u64"),
    ("CUuuid *", "*mut [u8; 16]"),
    ("CUcontext", "Handle"),
    ("CUmodule", "Handle"),
    ("CUfunction", "Handle"),
    ("CUstream", "Handle"),
    ("CUevent", "Handle"),
];

/// What that table takes for granted.
const TYPE_FACTS: &str = "sizeof(CUresult) == 4 && sizeof(CUdevice) == 4 && sizeof(CUdevice_attribute) == 4 \
    && sizeof(CUdeviceptr) == 8 && sizeof(CUuuid) == 16 && sizeof(CUcontext) == 8 && sizeof(CUmodule) == 8 \
    && sizeof(CUfunction) == 8 && sizeof(CUstream) == 8 && sizeof(CUevent) == 8";

fn named_by(variable: &str, what: &str) -> Vec<PathBuf> {
    let paths = std::env::var_os(variable).unwrap_or_else(|| skip(&format!("{variable} names no {what}")));
    std::env::split_paths(&paths).collect()
}

fn source_path(file: &str) -> PathBuf {
    repository().join("probe/src/worker/tester").join(file)
}

fn source(file: &str) -> String {
    fs::read_to_string(source_path(file)).unwrap()
}

/// Each call that `library.rs` declares, with the types of its arguments.
fn declared_calls() -> Vec<(String, Vec<String>)> {
    let text = source("cuda/library.rs");
    let mut calls = Vec::new();
    for declaration in text.split_once("calls! {").unwrap().1.split(");") {
        let Some((name, arguments)) = declaration.split_once('(') else { continue };
        let types = arguments.split(',').map(|argument| argument.split(':').next_back().unwrap().trim().into());
        calls.push((name.trim().into(), types.collect()));
    }
    assert!(calls.len() > 20);
    calls
}

fn in_rust(c_type: &str) -> String {
    let spelled = |wanted: &str| TYPES.iter().find(|(in_c, _)| *in_c == wanted).map(|(_, in_rust)| *in_rust);
    match (spelled(c_type), spelled(c_type.trim_end_matches(" *"))) {
        (Some(in_rust), _) => in_rust.into(),
        (None, Some("Handle")) => "*mut Handle".into(),
        _ => panic!("no spelling for {c_type}"),
    }
}

/// Conditions in C that hold if our numbers are those of the header.
fn facts_about_numbers() -> Vec<String> {
    let mut facts = vec![TYPE_FACTS.to_string()];
    for row in source("cuda/errors.rs").lines().filter_map(|line| line.strip_prefix("    row(")) {
        let cells: Vec<&str> = row.split(", ").collect();
        facts.push(format!("{} == {}", cells[1].trim_matches('"'), cells[0]));
    }
    assert!(facts.len() > 20);
    for (file, ours, theirs) in [
        ("cuda/context.rs", "BLOCKING_SYNC", "CU_CTX_SCHED_BLOCKING_SYNC"),
        ("cuda/context.rs", "IS_INTEGRATED", "CU_DEVICE_ATTRIBUTE_INTEGRATED"),
        ("cuda/kernels.rs", "CLOCK_RATE", "CU_DEVICE_ATTRIBUTE_CLOCK_RATE"),
        ("cuda/kernels.rs", "MULTIPROCESSOR_COUNT", "CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT"),
        ("cuda/kernels.rs", "MEMORY_CLOCK_RATE", "CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE"),
        ("cuda/kernels.rs", "GLOBAL_MEMORY_BUS_WIDTH", "CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH"),
        ("cuda/errors.rs", "OUT_OF_MEMORY", "CUDA_ERROR_OUT_OF_MEMORY"),
    ] {
        let text = source(file);
        let (value, _) = text.split_once(&format!("const {ours}: c_uint = ")).unwrap().1.split_once(';').unwrap();
        facts.push(format!("{theirs} == {value}"));
    }
    facts
}

#[apply(case)]
fn signatures_and_numbers_are_those_of_cuda_h() {
    for header in named_by("CUDA_H", "cuda.h") {
        let folder = new_folder();
        let assertions = facts_about_numbers().into_iter().map(|fact| format!("_Static_assert({fact}, \"{fact}\");\n"));
        fs::write(folder.join("facts.c"), assertions.collect::<String>()).unwrap();
        // With this macro, the header also declares the versions of a call that it no longer recommends.
        let mut gcc = Command::new("gcc");
        gcc.current_dir(&folder).args(["-fsyntax-only", "-D__CUDA_API_VERSION_INTERNAL", "-aux-info", "prototypes"]);
        run(gcc.arg("-include").arg(&header).arg("facts.c"));

        let prototypes = fs::read_to_string(folder.join("prototypes")).unwrap();
        for (name, ours) in declared_calls() {
            let (_, rest) = prototypes.split_once(&format!("extern CUresult {name} (")).expect(&name);
            let theirs: Vec<String> = rest.split_once(')').unwrap().0.split(", ").map(in_rust).collect();
            assert_eq!(ours, theirs, "{name} in {}", header.display());
        }
    }
}

fn compile(ptxas: &Path, text: &str, gpu: &str) -> PathBuf {
    let compiled = new_folder().join("kernels.cubin");
    let mut command = Command::new(ptxas);
    command.args(["--warning-as-error", "--gpu-name", gpu, "--output-file"]).arg(&compiled);
    run(command.arg(source_path(&format!("cuda/{text}.ptx"))));
    compiled
}

/// Each kernel's loop must hold its work, and nothing may spill into local memory.
#[apply(case)]
fn machine_code_still_has_the_work() {
    let (ptxas, nvdisasm) = (named_by("PTXAS", "ptxas").pop().unwrap(), named_by("NVDISASM", "nvdisasm").remove(0));
    for gpu in ["sm_75", "sm_80", "sm_90", "sm_100", "sm_120"] {
        for (text, instruction, least) in [("load", " FFMA ", 32), ("load", " STG.", 1), ("tensor", " HMMA.", 8)] {
            let code = run(Command::new(&nvdisasm).arg("--print-code").arg(compile(&ptxas, text, gpu)));
            let most_in_a_loop = code
                .split("\n.L_")
                .filter(|part| part.contains(" BRA"))
                .map(|part| part.matches(instruction).count())
                .max();
            assert!(most_in_a_loop >= Some(least) && !code.contains(" STL"), "{gpu}: {code}");
        }
    }
}

/// No one release of ptxas knows both the oldest and the newest GPU.
#[apply(case)]
fn ptxas_compiles_the_kernels_for_every_gpu() {
    let mut compiled_for = Vec::new();
    for ptxas in named_by("PTXAS", "ptxas") {
        let help = run(Command::new(&ptxas).arg("--help"));
        let is_gpu = |word: &&str| word.strip_prefix("sm_").is_some_and(|number| number.parse::<u32>().is_ok());
        for gpu in help.split('\'').filter(is_gpu).collect::<BTreeSet<_>>() {
            let has_tensor_cores = gpu[3..].parse::<u32>().unwrap() >= 70;
            for text in ["kernels", "load", "tensor"].into_iter().filter(|&text| text != "tensor" || has_tensor_cores) {
                compile(&ptxas, text, gpu);
            }
            compiled_for.push(gpu.to_string());
        }
    }
    println!("compiled for {}", compiled_for.join(" "));
    for gpu in [OLDEST_GPU, NEWEST_GPU] {
        if !compiled_for.iter().any(|compiled| compiled == gpu) {
            skip(&format!("no ptxas that PTXAS names knows {gpu}"));
        }
    }
}

/// The stand-in lists a GPU, and this library is asked for it.
fn test_with(library: &Path) -> Results {
    let exported = run(Command::new("nm").args(["--dynamic", "--defined-only"]).arg(library));
    for (name, _) in declared_calls() {
        assert!(exported.contains(&format!(" {name}\n")), "{} lacks {name}", library.display());
    }
    let host = Host::new(&gpus(1));
    fs::remove_file(host.folder.join("libcuda.so.1")).unwrap();
    symlink(library, host.folder.join("libcuda.so.1")).unwrap();
    quick(&host)
}

#[apply(case)]
fn real_libcuda_does_not_see_the_device() {
    for library in named_by("REAL_LIBCUDA", "libcuda.so.1 of a driver") {
        let results = test_with(&library);
        let row = results.assert(&[NO_CONTEXT]).row(0, "context");
        assert_has!(row, "cuInit gave error 100 (CUDA_ERROR_NO_DEVICE)", "Make sure that the driver is loaded");
    }
}

#[apply(case)]
fn stub_of_the_toolkit_is_named() {
    for library in named_by("STUB_LIBCUDA", "stubs/libcuda.so of a toolkit") {
        let results = test_with(&library);
        assert_has!(results.assert(&[NO_CONTEXT]).row(0, "context"), "error 34", "the toolkit's stub");
    }
}
