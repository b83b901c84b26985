//! Many nodes: how they are held, chosen and counted.

mod census;
mod choice;
mod class;
mod column;
mod counting;
mod describe;
mod heard;
mod kind;
mod kind_index;
mod kind_moves;
mod label_index;
mod likeness;
mod mass_silence;
mod members;
mod memo;
mod missing_labels;
mod node_reader;
mod node_set;
mod nodes;
mod reading;
mod selector;
mod shared;

pub(crate) use self::census::{Census, NodeGroup, NodeGroupId, NodeGroups, NodeSample};
pub use self::choice::NodeFilter;
pub(crate) use self::class::Class;
pub(crate) use self::counting::Grouping;
pub(crate) use self::kind::NodeKind;
pub(crate) use self::kind_index::{KindCounts, KindId, KindIndex, NodeScope};
pub(crate) use self::kind_moves::{Move, Whereabouts};
pub use self::mass_silence::MassSilence;
pub use self::missing_labels::required_labels;
pub use self::node_reader::{NodeReader, ReadNode};
pub use self::node_set::NodeSet;
pub use self::nodes::{Fleet, FleetNode};
pub(crate) use self::selector::Fact;
pub use self::selector::{Selector, selected_label_keys};
