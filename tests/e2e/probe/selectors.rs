//! A selector means to the runtime what the report says it means.

use fastrand::Rng;
use gpu_probe::family::FAMILIES;
use harness::host::{Host, columns, finish, gpus, instance, mig_uuid, uuid};
use serde_json::{Value, json};

use super::machines::{
    ASCEND_310P, ASCEND_910B, INFERENTIA, MAX_1100, MAX_1550, MLU370, PartitionIds, TRAINIUM1, TRAINIUM2, amd,
    amd_uuid, ascend, card_folder, random_machine, selectors_of, some_of, with_cards,
};
use super::through_both;

type Variables<'a> = &'a [(&'a str, &'a str)];

fn devices(host: &Host, variables: Variables, keys: &str) -> Vec<String> {
    let report: Value = finish(host.command(&["report"]).envs(variables.iter().copied())).stdout.parse().unwrap();
    columns(&report["devices"], keys)
}

/// One character for each device: `x` where the key is true, and `-` where it is false.
fn marks(host: &Host, variables: Variables, key: &str) -> String {
    devices(host, variables, key).iter().map(|flag| if flag == "true" { 'x' } else { '-' }).collect()
}

#[track_caller]
fn assert_visible(host: &Host, variables: Variables, expected: &str) {
    assert_eq!(marks(host, variables, "visible"), expected, "{variables:?}");
}

#[apply(case)]
fn a_selector_makes_exactly_its_device_visible() {
    let mut random = Rng::with_seed(13);
    for family in FAMILIES {
        for _ in 0..3 {
            let machine = random_machine(family.name, &mut random);
            let selectors = selectors_of(&machine.host);
            assert_each_number_is_used_once(family.name, &selectors, machine.numbers);
            let mut choices: Vec<Vec<String>> = selectors.iter().map(|selector| vec![selector.clone()]).collect();
            choices.push(some_of(&selectors, &mut random));
            for chosen in choices {
                let value = chosen.join(",");
                let rows = devices(&machine.host, &[(family.variable, &value)], "selector visible is_hidden");
                let expected = |selector: &String| {
                    format!("{selector}|{}|{}", chosen.contains(selector), !chosen.contains(selector))
                };
                let selectable: Vec<String> = rows.into_iter().filter(|row| !row.starts_with("null|")).collect();
                assert_eq!(selectable, selectors.iter().map(expected).collect::<Vec<_>>(), "{}", family.name);
            }
        }
    }
}

fn assert_each_number_is_used_once(family: &str, selectors: &[String], count: usize) {
    if family == "nvidia" {
        assert_eq!(selectors.len(), count);
        return;
    }
    let all = selectors.join(",").replace("npu:", "");
    let mut numbers: Vec<usize> = all.split(',').map(|number| number.parse().unwrap()).collect();
    numbers.sort();
    assert_eq!(numbers, (0..count).collect::<Vec<_>>(), "{family}");
}

#[apply(case)]
fn trainium2_counts_logical_cores() {
    let host = with_cards(&[TRAINIUM2; 2]);
    assert_eq!(host.devices("selector"), ["0,1,2,3", "4,5,6,7"]);
    assert_visible(&host, &[("NEURON_RT_VISIBLE_CORES", "0-7")], "xx");
    assert_visible(&host, &[("NEURON_RT_VISIBLE_CORES", "4-7")], "-x");
    let unpaired = devices(&host, &[("NEURON_LOGICAL_NC_CONFIG", "1")], "selector");
    assert_eq!(unpaired, ["0,1,2,3,4,5,6,7", "8,9,10,11,12,13,14,15"]);

    assert_eq!(with_cards(&[TRAINIUM1; 2]).devices("selector"), ["0,1", "2,3"]);
    assert_eq!(with_cards(&[INFERENTIA; 2]).devices("selector"), ["0,1,2,3", "4,5,6,7"]);
}

/// A job can see it, but its selector would go beyond what the server has.
#[apply(case)]
fn part_of_a_device_is_visible_but_not_placed_on() {
    let cores = devices(&with_cards(&[TRAINIUM1; 3]), &[("NEURON_RT_VISIBLE_CORES", "0-2")], "visible is_hidden");
    assert_eq!(cores, ["true|false", "true|true", "false|true"]);
}

#[apply(case)]
fn intel_counts_stacks_unless_told_to_count_cards() {
    let host = with_cards(&[MAX_1550; 2]);
    assert_eq!(host.devices("selector"), ["0,1", "2,3"]);
    for (mask, expected) in [("0,1", "x-"), ("2,3", "-x"), ("1", "x-"), ("4", "--"), ("1.0", "--")] {
        assert_visible(&host, &[("ZE_AFFINITY_MASK", mask)], expected);
    }

    let composite = ("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE");
    assert_eq!(devices(&host, &[composite], "selector"), ["0", "1"]);
    for (mask, expected) in [("0,1", "xx"), ("2,3", "--"), ("1", "-x"), ("1.0", "-x")] {
        assert_visible(&host, &[composite, ("ZE_AFFINITY_MASK", mask)], expected);
    }
    assert_eq!(with_cards(&[MAX_1100; 2]).devices("selector"), ["0", "1"]);
}

#[apply(case)]
fn an_empty_intel_mask_is_no_mask() {
    let host = with_cards(&[MAX_1100; 2]);
    for (mask, expected) in [("", "xx"), ("default", "xx"), ("9999", "--"), ("9999,1", "-x")] {
        assert_visible(&host, &[("ZE_AFFINITY_MASK", mask)], expected);
    }
}

#[apply(case)]
fn sycl_counts_within_the_intel_mask() {
    let host = with_cards(&[MAX_1100; 4]);
    for (mask, sycl, expected) in [
        ("", "level_zero:1,3", "-x-x"),
        ("", "LEVEL_ZERO:gpu", "xxxx"),
        ("", "!level_zero:0", "-xxx"),
        ("", "*:cpu", "----"),
        ("3,1", "level_zero:0", "-x--"),
        ("3,1", "level_zero:2", "----"),
        ("3,1", "level_zero:*", "-x-x"),
    ] {
        assert_visible(&host, &[("ZE_AFFINITY_MASK", mask), ("ONEAPI_DEVICE_SELECTOR", sycl)], expected);
    }
}

#[apply(case)]
fn ascend_counts_chips() {
    let selectors = |cards, nodes: &[usize]| ascend(cards, nodes.to_vec()).devices("selector");
    assert_eq!(selectors(&[ASCEND_310P; 2], &[0, 1, 2, 3]), ["0,1", "2,3"]);
    assert_eq!(selectors(&[ASCEND_310P; 2], &[0, 1]), ["0", "1"]);
    assert_eq!(selectors(&[ASCEND_910B; 2], &[]), ["0", "1"]);
    // Containers, which were given some of the chips.
    assert_eq!(selectors(&[ASCEND_310P; 2], &[2, 3]), ["null", "0,1"]);
    assert_eq!(selectors(&[ASCEND_910B; 4], &[1, 3]), ["null", "0", "null", "1"]);
    // One card has two chips, and nothing says which.
    assert_eq!(selectors(&[ASCEND_310P; 2], &[0, 1, 2]), ["null", "null"]);
}

#[apply(case)]
fn ascend_and_cambricon_end_their_lists_early() {
    let (huawei, cambricon) = (ascend(&[ASCEND_910B; 3], 0..3), with_cards(&[MLU370; 3]));
    for (value, on_ascend, on_cambricon) in [
        ("0,2", "x-x", "x-x"),
        ("2,0", "---", "x-x"),
        ("0, 2", "x--", "x-x"),
        ("0,-1,2", "x--", "x--"),
        ("1,5,0", "---", "-x-"),
        ("0,0", "---", "---"),
        ("0-2", "---", "---"),
    ] {
        assert_visible(&huawei, &[("ASCEND_RT_VISIBLE_DEVICES", value)], on_ascend);
        assert_visible(&cambricon, &[("CN_VISIBLE_DEVICES", value)], on_cambricon);
    }
}

#[apply(case)]
fn cambricon_takes_the_first_variable_that_is_set() {
    let host = with_cards(&[MLU370; 3]);
    let variables = [("CN_VISIBLE_DEVICES", "0"), ("MLU_VISIBLE_DEVICES", "1"), ("CUDA_VISIBLE_DEVICES", "2")];
    for (first, expected) in ["x--", "-x-", "--x", "xxx"].into_iter().enumerate() {
        assert_visible(&host, &variables[first..], expected);
    }
}

#[apply(case)]
fn hip_reads_cudas_variable_while_its_own_is_unset() {
    let (host, cuda) = (amd(&[1; 3], PartitionIds::TheCards), ("CUDA_VISIBLE_DEVICES", "1"));
    assert_visible(&host, &[], "xxx");
    assert_visible(&host, &[cuda], "-x-");
    assert_visible(&host, &[cuda, ("HIP_VISIBLE_DEVICES", "0,2")], "x-x");
    assert_visible(&host, &[cuda, ("HIP_VISIBLE_DEVICES", "")], "---");
    assert_visible(&host, &[cuda, ("ROCR_VISIBLE_DEVICES", "1,2")], "--x");
    assert_visible(&host, &[("CUDA_VISIBLE_DEVICES", &uuid(0))], "---");
}

#[apply(case)]
fn hip_and_rocr_read_a_list_differently() {
    let host = amd(&[1; 3], PartitionIds::TheCards);
    for (value, by_hip, by_rocr) in [
        ("2,0", "x-x", "x-x"),
        ("0,7,1", "x--", "x--"),
        ("0,0,1", "xx-", "x--"),
        ("0, 1", "x--", "xx-"),
        ("GPU-acc1,2", "-xx", "-xx"),
        ("gpu-ACC1", "---", "-x-"),
        ("GPU-acc", "x--", "---"),
        (&amd_uuid(2, None), "--x", "--x"),
    ] {
        assert_visible(&host, &[("HIP_VISIBLE_DEVICES", value)], by_hip);
        assert_visible(&host, &[("ROCR_VISIBLE_DEVICES", value)], by_rocr);
    }
}

#[apply(case)]
fn amd_partitions_with_ids_of_their_own() {
    let host = amd(&[2], PartitionIds::TheirOwn);
    let [card, first, second] = [None, Some(0), Some(1)].map(|partition| amd_uuid(0, partition));
    let expected = [format!("{card}|null"), format!("{first}|{card}"), format!("{second}|{card}")];
    assert_eq!(host.devices("uuid parent_uuid"), expected);
    let filtered = devices(&host, &[("ROCR_VISIBLE_DEVICES", &second)], "selector visible");
    assert_eq!(filtered, ["null|true", "null|false", "0|true"]);
    assert_visible(&host, &[("ROCR_VISIBLE_DEVICES", &first)], "xx-");
    assert_visible(&host, &[("ROCR_VISIBLE_DEVICES", &card)], "---");
    host.write(&format!("{}/power/runtime_status", card_folder(0)), "suspended\n");
    assert_eq!(host.devices("uuid parent_uuid"), expected);
}

#[apply(case)]
fn amd_partitions_with_the_id_of_their_card() {
    let (host, card) = (amd(&[2], PartitionIds::TheCards), amd_uuid(0, None));
    assert_eq!(host.devices("uuid selector"), [format!("{card}|null"), format!("{card}/0|0"), format!("{card}/1|1")]);
    // HIP takes the first that fits, and ROCR none where several do.
    assert_visible(&host, &[("HIP_VISIBLE_DEVICES", &card)], "xx-");
    assert_visible(&host, &[("ROCR_VISIBLE_DEVICES", &card)], "---");
}

#[apply(case)]
fn cudas_numbers_are_not_trusted_among_several_models() {
    let host = Host::new(&gpus(2));
    let first = ("CUDA_VISIBLE_DEVICES", "0");
    assert_eq!(devices(&host, &[first], "is_hidden detail"), ["false|null", "true|null"]);

    host.set("gpus/0/name", "Tesla T4").set("gpus/1/name", "NVIDIA A100-PCIE-40GB");
    assert_eq!(devices(&host, &[first], "is_hidden status"), ["true|ok"; 2]);
    assert_has!(devices(&host, &[first], "detail hint")[0], "several models", "CUDA_DEVICE_ORDER=PCI_BUS_ID");
    assert_eq!(marks(&host, &[first, ("CUDA_DEVICE_ORDER", "PCI_BUS_ID")], "is_hidden"), "-x");
    assert_eq!(marks(&host, &[("CUDA_VISIBLE_DEVICES", &uuid(0))], "is_hidden"), "-x");
    assert_eq!(marks(&host, &[("CUDA_VISIBLE_DEVICES", "1,0")], "is_hidden"), "--");
    assert_eq!(marks(&host, &[], "is_hidden"), "--");
}

/// A whole GPU, then one with three instances, of which the first two are parts of one GPU instance.
fn with_mig() -> Host {
    let host = Host::new(&gpus(2));
    host.set("gpus/1/mig", json!([instance("1c.2g.10gb", 0), instance("1c.2g.10gb", 1), instance("1g.5gb", 2)]));
    for (position, gpu_instance) in [5, 5, 9].into_iter().enumerate() {
        host.set(&format!("gpus/1/mig/{position}/gpu_instance"), gpu_instance);
    }
    host
}

#[apply(case)]
fn cuda_takes_only_some_mig_instances() {
    let host = with_mig();
    let last_two = format!("{},{}", mig_uuid(2), mig_uuid(1));
    let first_two = format!("{},{}", mig_uuid(0), mig_uuid(1));
    for (driver, of_all, of_last_two) in [("535.104.05", "-xx--", "-x--x"), ("570.86.15", "xxx-x", "-x-xx")] {
        host.set("driver", driver);
        through_both(&host, || {
            assert_eq!(host.devices("gpu_instance"), ["null", "null", "5", "5", "9"]);
            assert_visible(&host, &[], of_all);
            assert_visible(&host, &[("CUDA_VISIBLE_DEVICES", &last_two)], of_last_two);
            assert_visible(&host, &[("CUDA_VISIBLE_DEVICES", &first_two)], "-xx--");
            assert_visible(&host, &[("CUDA_VISIBLE_DEVICES", &uuid(0))], "x----");
            // Each can still be given to a job of its own.
            assert_eq!(marks(&host, &[], "is_hidden"), "-----");
            assert_eq!(marks(&host, &[("CUDA_VISIBLE_DEVICES", &first_two)], "is_hidden"), "x---x");
        });
    }
}

#[apply(case)]
fn compute_instances_are_taken_to_share_memory_until_the_driver_says() {
    let host = with_mig();
    host.set("driver", "570.86.15").set("gpus/1/mig/1/gpu_instance", 6);
    assert_visible(&host, &[], "xxxxx");
    host.remove_symbols(&["nvmlDeviceGetGpuInstanceId"]);
    assert_visible(&host, &[], "xxx-x");
}
