//! Heat and energy, as Linux and Android report them. Other systems have neither.

mod energy;
mod heat;
mod reader;
mod sysfs;
mod thermal_service;
mod thermal_zones;

pub(crate) use self::{energy::Meter, heat::Heat, reader::Sensors};
