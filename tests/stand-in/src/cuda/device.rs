//! A small GPU: real memory, the three kernels of the device test, and a clock of its own.

use std::ops::Range;

use nix::libc;

use crate::scenario::Cuda;

const DEFAULT_MEMORY_MIB: u64 = 64;
const FIRST_ADDRESS: u64 = 0x7f00_0000_0000;
/// As on a sound link of generation 3 with 16 lanes.
const GB_PER_SECOND: [f64; 2] = [12.0, 13.0];
/// Copies take so much longer with host memory that is not pinned.
const PAGEABLE_SLOWDOWN: f64 = 4.0;
const SCRAMBLER: u64 = 0x9e37_79b9_7f4a_7c15;

pub struct Device {
    faults: &'static Cuda,
    memory: &'static mut [u64],
    /// As positions in `memory`, in rising order.
    allocations: Vec<Range<usize>>,
    /// The host's buffers that are pinned, by address.
    pub pinned: Vec<usize>,
    /// It is not the real time, so that a loaded machine cannot make the device look slow.
    pub clock_ms: f64,
    pub has_peer_access: bool,
    copies: u32,
}

fn position(address: u64) -> usize {
    (address.wrapping_sub(FIRST_ADDRESS) / 8) as usize
}

fn address(position: usize) -> u64 {
    FIRST_ADDRESS + position as u64 * 8
}

/// Pages that no test touches cost nothing. They are mapped as shared, so that like a real device's memory they do
/// not count against the process's limit on data.
fn map_memory(bytes: u64) -> &'static mut [u64] {
    let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: the mapping is new, of this size, and never unmapped.
    unsafe {
        let start = libc::mmap(std::ptr::null_mut(), bytes as usize, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
        assert_ne!(start, libc::MAP_FAILED);
        std::slice::from_raw_parts_mut(start.cast(), bytes as usize / 8)
    }
}

impl Device {
    pub fn new(faults: &'static Cuda) -> Device {
        let memory = map_memory(faults.memory_mib.unwrap_or(DEFAULT_MEMORY_MIB) << 20);
        Device {
            faults,
            memory,
            allocations: Vec::new(),
            pinned: Vec::new(),
            clock_ms: 0.0,
            has_peer_access: false,
            copies: 0,
        }
    }

    pub fn total_bytes(&self) -> u64 {
        size_of_val(self.memory) as u64
    }

    fn first_free(&self) -> usize {
        self.allocations.last().map_or(0, |last| last.end)
    }

    pub fn free_bytes(&self) -> u64 {
        self.total_bytes() - self.first_free() as u64 * 8
    }

    pub fn allocate(&mut self, bytes: usize) -> Option<u64> {
        if bytes as u64 > self.free_bytes() {
            return None;
        }
        let start = self.first_free();
        self.allocations.push(start..start + bytes.div_ceil(8));
        Some(address(start))
    }

    pub fn free(&mut self, address: u64) {
        let found = self.allocations.iter().position(|range| range.start == position(address));
        self.allocations.remove(found.expect("an allocated address"));
    }

    /// A caller that strays from what it has allocated crashes.
    fn range(&self, address: u64, words: usize) -> Range<usize> {
        let range = position(address)..position(address) + words;
        assert!(self.allocations.iter().any(|own| own.start <= range.start && range.end <= own.end));
        range
    }

    pub fn read(&self, address: u64, words: usize) -> &[u64] {
        &self.memory[self.range(address, words)]
    }

    /// Every write goes through here, and suffers the scenario's faults.
    pub fn write(&mut self, address: u64, words: usize, change: impl FnOnce(&mut [u64])) {
        let range = self.range(address, words);
        change(&mut self.memory[range.clone()]);
        let written = |offset: Option<u64>| offset.map(|offset| offset as usize / 8).filter(|at| range.contains(at));
        if let Some(at) = written(self.faults.flipped_bit) {
            self.memory[at] ^= 1 << 17;
        }
        if let Some(at) = written(self.faults.stuck_bit) {
            self.memory[at] |= 1 << 17;
        }
        if let Some([one, other]) = self.faults.aliased {
            for (offset, twin) in [(one, other), (other, one)] {
                if let Some(at) = written(Some(offset)) {
                    self.memory[twin as usize / 8] = self.memory[at];
                }
            }
        }
    }

    /// `way` is 0 to the device, and 1 from it.
    pub fn spend_time_copying(&mut self, way: usize, host_address: usize, bytes: usize) {
        let slowdown = if self.pinned.contains(&host_address) { 1.0 } else { PAGEABLE_SLOWDOWN };
        self.copies += 1;
        let slowdown = slowdown * if self.copies <= self.faults.copies_to_wake { 10.0 } else { 1.0 };
        self.clock_ms += slowdown * bytes as f64 / self.faults.gb_per_second.unwrap_or(GB_PER_SECOND)[way] / 1e6;
    }

    pub fn compute(&mut self, start: u64, words: usize) {
        let is_wrong = self.faults.wrong_result;
        self.write(start, words, |memory| {
            for word in memory.iter_mut() {
                let (low, high) = (*word as u32, (*word >> 32) as u32);
                let single = (low as f32).mul_add(high as f32, low as f32).to_bits();
                let double = f64::from(low).mul_add(high.into(), low.into()).to_bits();
                *word = word.wrapping_mul(SCRAMBLER) ^ u64::from(single) ^ double;
            }
            memory[words - 1] ^= u64::from(is_wrong);
        });
    }

    pub fn fill(&mut self, start: u64, words: usize, key: u64) {
        self.write(start, words, |memory| {
            let mut address = start;
            for word in memory {
                *word = address.wrapping_mul(SCRAMBLER) ^ key;
                address += 8;
            }
        });
    }

    pub fn count_right_words(&mut self, start: u64, words: usize, key: u64, counter: u64) {
        let (mut address, mut count) = (start, 0);
        for &word in self.read(start, words) {
            count += (word == address.wrapping_mul(SCRAMBLER) ^ key) as u64;
            address += 8;
        }
        self.write(counter, 1, |memory| memory[0] += count);
    }
}
