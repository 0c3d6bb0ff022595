//! Persistent volumes, which can tie a pod to a node or a zone.

use super::{Meta, NodeSelector};

mirror! {
    /// A PersistentVolumeClaim.
    pub struct Claim {
        pub metadata: Meta,
        pub spec: ClaimSpec,
    }

    pub struct ClaimSpec {
        pub volume_name: String,
    }

    /// A PersistentVolume.
    pub struct Volume {
        pub metadata: Meta,
        pub spec: VolumeSpec,
    }

    pub struct VolumeSpec {
        pub node_affinity: VolumeAffinity,
    }

    pub struct VolumeAffinity {
        pub required: Option<NodeSelector>,
    }
}
