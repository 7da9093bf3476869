//! What a rep's state machine knows of containers.

use bidwell_api::reports::Holding;
use bidwell_api::{Container, InstanceId};
use bidwell_core::Facility;

use super::Rep;

impl Rep {
    /// Adds a facility to the cell's profile, or withdraws it.
    pub fn offer(&mut self, facility: Facility, is_offered: bool) {
        self.book.edit_profile(|profile| {
            profile.facilities.retain(|own| *own != facility);
            profile.facilities.extend(is_offered.then_some(facility));
        });
        self.link.iter_mut().for_each(|link| link.on_profile_changed());
    }

    /// The instance, unless it has ended.
    pub fn live(&self, id: InstanceId) -> Option<&Holding> {
        self.book.get(id).map(|entry| &entry.holding).filter(|one| one.state.holds_resources())
    }

    pub fn on_pulled(&mut self, id: InstanceId, image: String) {
        if self.live(id).is_some() {
            self.book.change(id, |entry| entry.holding.image = Some(image));
        }
    }

    /// The reservation proves nothing: a caller can run another launch than its shape described.
    pub(super) fn permit_container(&self, container: &Container) -> Result<(), String> {
        let profile = self.profile();
        let lacking = container.needs().into_iter().find(|need| !profile.offers(need));
        lacking.map_or(Ok(()), |need| Err(format!("cell: {} {need}", profile.name)))
    }
}
