// The part of the overview and of a house's page that follows the service.

import { initDeletionForms } from "./forms.js";
import { unreachableNotice } from "./requests.js";
import { initWhatIfForm } from "./what_if_panel.js";

const POLL_INTERVAL_MS = 15000;
const BUSY_POLL_INTERVAL_MS = 1000;
const FIRST_PAGE_POLL_INTERVAL_MS = 3000;

// Replace #live if the service has a newer version, and show a notice if the service is unreachable.
export async function refreshLiveSection() {
  const current = document.querySelector("#live");
  try {
    const url = `${location.origin}${location.pathname}?seen=${current.dataset.version}`;
    const response = await fetch(url, { signal: AbortSignal.timeout(POLL_INTERVAL_MS) });
    if (response.status >= 500) throw new Error(response.statusText);
    if (response.status !== 204) {
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      const updated = page.querySelector("#live");
      // The first page becomes the list of houses, but not while its form is in use: the list then appears above it.
      const isEditing = document.querySelector("#new [name=name]")?.value;
      if (!updated || (page.title !== document.title && !isEditing)) return location.reload();
      if (current.querySelector("form[aria-busy=true]")) return;
      for (const details of current.querySelectorAll("details[open]")) {
        updated.querySelector(`#${details.id}`)?.toggleAttribute("open");
      }
      replaceLiveSection(current, updated);
    }
    unreachableNotice.hidden = true;
  } catch {
    unreachableNotice.hidden = false;
  }
}

// The what-if panel keeps its nodes, and so its values and its focus, unless its controls have changed.
function replaceLiveSection(current, updated) {
  const [panel, updatedPanel] = [current, updated].map((section) => section.querySelector("#what-if"));
  if (panel && panel.dataset.levers === updatedPanel?.dataset.levers) {
    const nodes = [...updated.children];
    const panelIndex = nodes.indexOf(updatedPanel);
    for (const node of [...current.childNodes]) if (node !== panel) node.remove();
    panel.before(...nodes.slice(0, panelIndex));
    panel.after(...nodes.slice(panelIndex + 1));
    current.dataset.version = updated.dataset.version;
    current.toggleAttribute("data-busy", "busy" in updated.dataset);
    if (panel.dataset.issued !== updatedPanel.dataset.issued) panel.querySelector("form")?.dispatchEvent(new Event("input"));
    panel.dataset.issued = updatedPanel.dataset.issued;
  } else {
    current.replaceWith(updated);
    initWhatIfForm();
  }
  initDeletionForms();
}

export async function pollLiveSection() {
  for (;;) {
    const isBusy = "busy" in document.querySelector("#live").dataset;
    const idleIntervalMs = document.querySelector("form#new") ? FIRST_PAGE_POLL_INTERVAL_MS : POLL_INTERVAL_MS;
    await new Promise((resolve) => setTimeout(resolve, isBusy ? BUSY_POLL_INTERVAL_MS : idleIntervalMs));
    if (!document.hidden) await refreshLiveSection();
  }
}
