//! One row per family, in the order that the source `auto` tries them. Ids are from pci.ids and the
//! vendors' drivers; short types, variables and quantity rules are Ray's.

use super::definition::{CountingRule, Family, Grammar, Model, Quantity, Reader, SecondVariable};
use crate::model::bus_id::BusId;
use crate::model::inventory::Kind;

pub static NVIDIA: &Family = &NVIDIA_ROW;
pub static AMD: &Family = &AMD_ROW;
pub static RBLN: &Family = &RBLN_ROW;

const DISPLAY_OR_ACCELERATOR: &[u16] = &[0x0300, 0x0301, 0x0302, 0x0380, 0x1200];
const INTEL_INTEGRATED_GRAPHICS: BusId = BusId { domain: 0, bus: 0, device: 2, function: 0 };

const fn family(
    name: &'static str,
    kind: Kind,
    vendor: &'static str,
    vendor_id: u16,
    variable: &'static str,
) -> Family {
    Family {
        name,
        aliases: &[],
        kind,
        vendor,
        vendor_id,
        classes: &[],
        is_bystander: |_, _| false,
        counting: CountingRule::Physical,
        models: &[],
        drivers: &[],
        driver_folder: None,
        reader: Reader::Generic,
        reset_command: "with the vendor's tool",
        variable,
        fallbacks: &[],
        second_variable: None,
        no_device: "",
        grammar: Grammar::Numbers,
        noset_suffix: None,
        noset_takes_any_value: false,
        quantity: Quantity::Any,
    }
}

/// For vendors that also make network cards and disks.
fn any_unlisted_id(_: Option<u16>, _: BusId) -> bool {
    true
}

const fn untyped(ids: &'static [u16], name: &'static str) -> Model {
    Model { ids, subsystem: None, name, short: None, memory_gib: None, cores: 1 }
}

const fn model(ids: &'static [u16], name: &'static str, short: &'static str) -> Model {
    Model { short: Some(short), ..untyped(ids, name) }
}

const fn rbln(ids: &'static [u16], name: &'static str) -> Model {
    model(ids, name, name)
}

const fn two_stacks(ids: &'static [u16], name: &'static str, short: &'static str) -> Model {
    Model { cores: 2, ..model(ids, name, short) }
}

const fn neuron(ids: &'static [u16], name: &'static str, cores: u32) -> Model {
    Model { cores, ..model(ids, name, "aws-neuron-core") }
}

const fn tpu(ids: &'static [u16], name: &'static str, short: &'static str, memory_gib: u64) -> Model {
    Model { memory_gib: Some(memory_gib), ..model(ids, name, short) }
}

const NVIDIA_ROW: Family = Family {
    aliases: &["cuda", "gpu"],
    classes: DISPLAY_OR_ACCELERATOR,
    drivers: &["nvidia"],
    reader: Reader::Nvidia,
    reset_command: "nvidia-smi -r -i {id}",
    grammar: Grammar::Cuda,
    ..family("nvidia", Kind::Gpu, "NVIDIA", 0x10de, "CUDA_VISIBLE_DEVICES")
};

const AMD_ROW: Family = Family {
    aliases: &["rocm"],
    classes: DISPLAY_OR_ACCELERATOR,
    // ES1000 and Rage XL are the console chips of older servers.
    is_bystander: |id, _| matches!(id, Some(0x515e | 0x4752)),
    models: &[
        model(&[0x66a1], "AMD Instinct MI50", "AMD-Instinct-MI50"),
        model(&[0x738c, 0x738e], "AMD Instinct MI100", "AMD-Instinct-MI100"),
        model(&[0x7408], "AMD Instinct MI250X", "AMD-Instinct-MI250X"),
        model(&[0x740c], "AMD Instinct MI250X/MI250", "AMD-Instinct-MI250X-MI250"),
        model(&[0x740f], "AMD Instinct MI210", "AMD-Instinct-MI210"),
        model(&[0x74a0], "AMD Instinct MI300A", "AMD-Instinct-MI300A"),
        model(&[0x74a1, 0x74b5], "AMD Instinct MI300X", "AMD-Instinct-MI300X-OAM"),
        model(&[0x74a2], "AMD Instinct MI308X", "AMD-Instinct-MI308X-OAM"),
        model(&[0x74a5, 0x74b9], "AMD Instinct MI325X", "AMD-Instinct-MI325X-OAM"),
        model(&[0x74a9, 0x74bd], "AMD Instinct MI300X HF", "AMD-Instinct-MI300X-HF"),
        model(&[0x75a0], "AMD Instinct MI350X", "AMD-Instinct-MI350X-OAM"),
        model(&[0x75a3], "AMD Instinct MI355X", "AMD-Instinct-MI355X-OAM"),
        untyped(&[0x75a8], "AMD Instinct MI350P"),
        model(&[0x6798], "AMD Radeon R9 200 / HD 7900", "AMD-Radeon-R9-200-HD-7900"),
        model(&[0x6799, 0x679a, 0x679b], "AMD Radeon HD 7900", "AMD-Radeon-HD-7900"),
    ],
    drivers: &["amdgpu"],
    driver_folder: Some("sys/class/kfd/kfd/topology/nodes"),
    reader: Reader::Amd,
    reset_command: "amd-smi reset --gpureset -g {id}",
    fallbacks: &["CUDA_VISIBLE_DEVICES"],
    second_variable: Some(SecondVariable::Beneath("ROCR_VISIBLE_DEVICES")),
    // Older releases of HIP take an empty variable for an unset one.
    no_device: "-1",
    grammar: Grammar::Hip,
    ..family("amd", Kind::Gpu, "AMD", 0x1002, "HIP_VISIBLE_DEVICES")
};

const RBLN_ROW: Family = Family {
    counting: CountingRule::Virtual,
    models: &[
        rbln(&[0x1020, 0x1021], "RBLN-CA02"),
        rbln(&[0x1110, 0x1111], "RBLN-CA11"),
        rbln(&[0x1120, 0x1121], "RBLN-CA12"),
        rbln(&[0x1150], "RBLN-CA15"),
        rbln(&[0x1210, 0x1211], "RBLN-CA21"),
        rbln(&[0x1220, 0x1221], "RBLN-CA22"),
        rbln(&[0x1250, 0x1251], "RBLN-CA25"),
        rbln(&[0x2030, 0x2031], "RBLN-CR03"),
        rbln(&[0x2130, 0x2131], "RBLN-CR13"),
        rbln(&[0x2230, 0x2231], "RBLN-CR23"),
    ],
    noset_suffix: Some("RBLN_RT_VISIBLE_DEVICES"),
    driver_folder: Some("sys/class/rebellions"),
    reader: Reader::Rebellions,
    second_variable: Some(SecondVariable::Override("RBLN_VISIBLE_DEVICES")),
    quantity: Quantity::Whole,
    ..family("rbln", Kind::Npu, "Rebellions", 0x1eff, "RBLN_DEVICES")
};

pub static FAMILIES: &[Family] = &[
    NVIDIA_ROW,
    AMD_ROW,
    RBLN_ROW,
    Family {
        classes: &[0x0300, 0x0301, 0x0302, 0x0380],
        is_bystander: |_, bus_id| bus_id == INTEL_INTEGRATED_GRAPHICS,
        models: &[
            two_stacks(&[0x0bd5, 0x0bd6], "Intel Data Center GPU Max 1550", "Intel-GPU-Max-1550"),
            two_stacks(&[0x0bd4], "Intel Data Center GPU Max 1550VG", "Intel-GPU-Max-1550VG"),
            two_stacks(&[0x0b69], "Intel Data Center GPU Max 1450", "Intel-GPU-Max-1450"),
            two_stacks(&[0x0bd7, 0x0bd8], "Intel Data Center GPU Max 1350", "Intel-GPU-Max-1350"),
            model(&[0x0bd9, 0x0bda, 0x0bdb], "Intel Data Center GPU Max 1100", "Intel-GPU-Max-1100"),
            model(&[0x0b6e], "Intel Data Center GPU Max 1100C", "Intel-GPU-Max-1100C"),
            model(&[0x56c0], "Intel Data Center GPU Flex 170", "Intel-GPU-Flex-170"),
            model(&[0x56c1], "Intel Data Center GPU Flex 140", "Intel-GPU-Flex-140"),
            model(&[0x56c2], "Intel Data Center GPU Flex 170V", "Intel-GPU-Flex-170V"),
            model(&[0xe20b], "Intel Arc B580 Graphics", "Intel-GPU-B580-Graphics"),
            model(&[0xe211], "Intel Arc Pro B60 Graphics", "Intel-GPU-B60-Graphics"),
            model(&[0xe212], "Intel Arc Pro B50 Graphics", "Intel-GPU-B50-Graphics"),
        ],
        drivers: &["i915", "xe"],
        second_variable: Some(SecondVariable::Above("ONEAPI_DEVICE_SELECTOR")),
        // An empty mask is no mask, but a number that no device has is passed over.
        no_device: "9999",
        grammar: Grammar::Intel,
        ..family("intel", Kind::Gpu, "Intel", 0x8086, "ZE_AFFINITY_MASK")
    },
    Family {
        models: &[
            model(&[0x0001], "Intel Goya", "Intel-GOYA"),
            model(&[0x0030], "Intel Greco", "Intel-GRECO"),
            model(&[0x1000, 0x1010], "Intel Gaudi", "Intel-GAUDI"),
            model(&[0x1020], "Intel Gaudi2", "Intel-GAUDI2"),
            model(&[0x1060, 0x1063], "Intel Gaudi3", "Intel-GAUDI3"),
        ],
        reader: Reader::Gaudi,
        quantity: Quantity::Whole,
        ..family("gaudi", Kind::Npu, "Intel Gaudi", 0x1da3, "HABANA_VISIBLE_MODULES")
    },
    Family {
        is_bystander: any_unlisted_id,
        models: &[
            neuron(&[0x7064, 0x7065, 0x7066, 0x7067], "AWS Inferentia", 4),
            neuron(&[0x7164], "AWS Trainium1", 2),
            neuron(&[0x7264], "AWS Inferentia2", 2),
            neuron(&[0x7364], "AWS Trainium2", 8),
            neuron(&[0x7564, 0x7565], "AWS Trainium3", 8),
        ],
        grammar: Grammar::Neuron,
        quantity: Quantity::Whole,
        ..family("neuron", Kind::Npu, "AWS Neuron", 0x1d0f, "NEURON_RT_VISIBLE_CORES")
    },
    Family {
        is_bystander: any_unlisted_id,
        counting: CountingRule::OnePerCard,
        models: &[
            Model { subsystem: Some(0x004e), ..tpu(&[0x0027], "Google TPU v2", "TPU-V2", 16) },
            Model { subsystem: Some(0x004f), ..tpu(&[0x0027], "Google TPU v3", "TPU-V3", 32) },
            untyped(&[0x0027, 0x0056], "Google TPU"),
            tpu(&[0x005e], "Google TPU v4", "TPU-V4", 32),
            tpu(&[0x0063], "Google TPU v5e", "TPU-V5LITEPOD", 16),
            tpu(&[0x0062], "Google TPU v5p", "TPU-V5P", 95),
            tpu(&[0x006f], "Google TPU v6e", "TPU-V6E", 32),
            tpu(&[0x0076], "Google TPU 7x", "TPU-V7X", 192),
        ],
        quantity: Quantity::OneOf(&[1, 2, 4, 8]),
        ..family("tpu", Kind::Tpu, "Google TPU", 0x1ae0, "TPU_VISIBLE_CHIPS")
    },
    Family {
        classes: &[0x1200],
        // Kunpeng processors carry compression and crypto engines of the same class.
        is_bystander: |id, _| id.is_none_or(|id| id >> 12 != 0xd),
        models: &[
            model(&[0xd100, 0xd107], "Huawei Ascend 310", "Ascend310"),
            model(&[0xd500], "Huawei Ascend 310P", "Ascend310P"),
            model(&[0xd801, 0xd803], "Huawei Ascend 910", "Ascend910"),
            model(&[0xd802], "Huawei Ascend 910B", "Ascend910B"),
        ],
        reader: Reader::Ascend,
        grammar: Grammar::Ascending,
        ..family("ascend", Kind::Npu, "Huawei Ascend", 0x19e5, "ASCEND_RT_VISIBLE_DEVICES")
    },
    Family {
        models: &[
            model(&[0x0000], "Furiosa Warboy", "FURIOSA_WARBOY"),
            model(&[0x0001], "Furiosa RNGD", "FURIOSA_RNGD"),
            model(&[0x0002], "Furiosa RNGD-Plus", "FURIOSA_RNGDPLUS"),
            model(&[0x2222], "Furiosa RNGD-S", "FURIOSA_RNGDS"),
        ],
        reader: Reader::Furiosa,
        grammar: Grammar::Prefixed("npu:"),
        quantity: Quantity::Whole,
        ..family("furiosa", Kind::Npu, "Furiosa", 0x1ed2, "FURIOSA_DEVICES")
    },
    Family {
        models: &[
            untyped(&[0xfaca], "Tenstorrent Grayskull"),
            untyped(&[0x401e], "Tenstorrent Wormhole"),
            untyped(&[0xb140], "Tenstorrent Blackhole"),
        ],
        reader: Reader::Tenstorrent,
        grammar: Grammar::Addresses,
        noset_suffix: Some("TENSTORRENT_VISIBLE_DEVICES"),
        quantity: Quantity::Whole,
        ..family("tenstorrent", Kind::Npu, "Tenstorrent", 0x1e52, "TT_VISIBLE_DEVICES")
    },
    Family {
        models: &[untyped(&[0x0270], "Cambricon MLU270"), untyped(&[0x0370], "Cambricon MLU370")],
        fallbacks: &["MLU_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"],
        grammar: Grammar::List,
        ..family("cambricon", Kind::Npu, "Cambricon", 0xcabc, "CN_VISIBLE_DEVICES")
    },
    Family {
        classes: DISPLAY_OR_ACCELERATOR,
        models: &[model(&[0x0a01, 0x4001], "MetaX C500", "MXC500"), model(&[0x4000], "MetaX C550", "MXC550")],
        // The variable is CUDA's too, so it must open no more here than it does there.
        grammar: Grammar::List,
        noset_takes_any_value: true,
        ..family("metax", Kind::Gpu, "MetaX", 0x9999, "CUDA_VISIBLE_DEVICES")
    },
    Family {
        reader: Reader::Mobilint,
        noset_suffix: Some("MBLT_RT_VISIBLE_DEVICES"),
        quantity: Quantity::Whole,
        ..family("mobilint", Kind::Npu, "Mobilint", 0x209f, "QBRUNTIME_VISIBLE_DEVICES")
    },
];
