//! Naming devices.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Error;

/// Where to compute.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Device {
    /// CUDA, else a hardware wgpu adapter, else the CPU. Small jobs stay on the CPU.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// The CUDA device with this ordinal.
    Cuda(usize),
    /// The best wgpu adapter, even a software one.
    Wgpu,
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "wgpu" => Ok(Self::Wgpu),
            "cuda" => Ok(Self::Cuda(0)),
            _ => name.strip_prefix("cuda:").and_then(|ordinal| ordinal.parse().ok()).map(Self::Cuda).ok_or_else(|| {
                Error::Parameter(format!("device must be auto, cpu, cuda, cuda:N or wgpu, not {name:?}"))
            }),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => out.pad("auto"),
            Self::Cpu => out.pad("cpu"),
            Self::Cuda(ordinal) => out.pad(&format!("cuda:{ordinal}")),
            Self::Wgpu => out.pad("wgpu"),
        }
    }
}

impl TryFrom<String> for Device {
    type Error = Error;

    fn try_from(name: String) -> Result<Self, Error> {
        name.parse()
    }
}

impl From<Device> for String {
    fn from(device: Device) -> Self {
        device.to_string()
    }
}

/// The size of a job, by which [`Device::Auto`] decides whether a GPU would pay.
#[derive(Clone, Copy, Debug)]
pub enum Work {
    /// Single passes over arrays in host memory. The copies to and from a GPU take longer than the CPU's whole job.
    HostArrays,
    /// A fit.
    Fit {
        /// Rows times features.
        cells: usize,
        /// The number of trees.
        rounds: usize,
    },
}

impl Work {
    /// Starting a GPU takes a good part of a second, and each tree level a few launches.
    pub(crate) fn repays_a_gpu(self) -> bool {
        matches!(self, Self::Fit { cells, rounds } if cells >= 8_000_000 && cells.saturating_mul(rounds) >= 4_000_000_000)
    }
}
