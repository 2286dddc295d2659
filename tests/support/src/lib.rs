//! What the black-box tests share: a scratch installation and a scripted provider.

pub mod provider;
