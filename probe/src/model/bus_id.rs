//! PCI addresses. NVML, nvidia-smi and sysfs each spell them differently, so they compare as numbers.

use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr)]
pub struct BusId {
    pub domain: u32,
    pub bus: u8,
    pub device: u8,
    pub function: u8,
}

impl BusId {
    /// The address of function 0 of the same card.
    pub fn card(self) -> BusId {
        BusId { function: 0, ..self }
    }

    fn parse(text: &str) -> Option<BusId> {
        let hex = |digits: &str| u32::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'));
        let (card, function) = text.trim().split_once('.')?;
        let (domain, bus, device) = match card.split(':').collect::<Vec<_>>()[..] {
            [domain, bus, device] => (domain, bus, device),
            [bus, device] => ("0", bus, device),
            _ => return None,
        };
        Some(BusId {
            domain: hex(domain)?,
            bus: hex(bus)?.try_into().ok()?,
            device: hex(device).filter(|&device| device < 32)? as u8,
            function: hex(function).filter(|&function| function < 8)? as u8,
        })
    }
}

impl FromStr for BusId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        BusId::parse(text).ok_or("not a PCI address")
    }
}

impl fmt::Display for BusId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:04x}:{:02x}:{:02x}.{:x}", self.domain, self.bus, self.device, self.function)
    }
}
