// What the forms of all pages share.

import { buildPagePath, sendHouseRequest } from "./requests.js";

// Run `action` with the form's button disabled. If it throws, the form shows the error.
export async function runFormAction(form, action) {
  const errorNotice = form.querySelector(".error");
  const setBusy = (isBusy) => {
    form.ariaBusy = isBusy;
    form.querySelector(".submit button").disabled = isBusy || Boolean(form.querySelector("#refusal"));
    form.querySelector(".submit progress").hidden = !isBusy;
    form.querySelector(".preview")?.toggleAttribute("inert", isBusy);
  };
  errorNotice.hidden = true;
  setBusy(true);
  try {
    await action();
  } catch (error) {
    errorNotice.textContent = error.message;
    errorNotice.hidden = false;
  }
  setBusy(false);
}

// `submit` resolves to the path of the next page, or to nothing to stay on this one.
export function handleSubmit(form, submit) {
  // The button is served disabled: before this script has loaded, it would reload the page and lose the input.
  form.querySelector(".submit button").disabled = false;
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    runFormAction(form, async () => {
      const path = await submit();
      if (path) location.assign(path);
    });
  });
}

export function getCropSettings(form) {
  const { crop, stage } = form.elements.crop.selectedOptions[0].dataset;
  return { crop: crop || null, stage: stage || null };
}

export function initDeletionForms() {
  for (const form of document.querySelectorAll("form[data-delete-route]")) {
    handleSubmit(form, async () => {
      await sendHouseRequest(form, "DELETE", form.dataset.deleteRoute);
      return buildPagePath(form.dataset.house);
    });
  }
}
