// The entry point: it starts the parts that the page has.

import { initDeletionForms } from "./forms.js";
import { pollLiveSection, refreshLiveSection } from "./live_section.js";
import { initRemoveForm, initSettingsForm } from "./settings_page.js";
import { initNewHouseForm, initUploadForm } from "./upload_forms.js";
import { initWhatIfForm } from "./what_if_panel.js";

const INITIALIZER_BY_FORM_ID = {
  new: initNewHouseForm,
  upload: initUploadForm,
  settings: initSettingsForm,
  remove: initRemoveForm,
};

for (const form of document.querySelectorAll("form[id]:not([data-delete-route])")) INITIALIZER_BY_FORM_ID[form.id](form);
initDeletionForms();
initWhatIfForm();
if (document.querySelector("#live")) {
  document.addEventListener("visibilitychange", () => document.hidden || refreshLiveSection());
  pollLiveSection();
}
