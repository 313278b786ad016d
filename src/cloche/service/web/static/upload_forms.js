// The forms that create a house and upload its files.

import { getCropSettings, handleSubmit, runFormAction } from "./forms.js";
import { buildApiPath, buildPagePath, fetchPreview, sendHouseRequest, sendRequest } from "./requests.js";

const MAX_NAME_LENGTH = 64;

// Return the route and the body of the upload that `form` describes. The files go in one request, since one may define
// another's columns.
function buildUploadRequest(form) {
  const body = new FormData();
  const query = new URLSearchParams();
  for (const file of form.elements.files.files) body.append("file", file);
  for (const { value, dataset } of form.querySelectorAll("[data-query-key]:is(:checked, :not([type=radio]))")) {
    if (value.trim()) query.append(dataset.queryKey, (dataset.column && `${dataset.column}=`) + value.trim());
  }
  return { route: `/upload?${query}`, body };
}

// Show a preview whenever the files or an answer change. Return a function that resolves to the upload to store, or to
// nothing if the user has not yet seen its preview.
function enableUploadPreview(form) {
  const { files } = form.elements;
  const container = form.querySelector(".preview");
  let previewedRoute = null;
  let pending = Promise.resolve();
  const loadPreview = async () => {
    const { route, body } = buildUploadRequest(form);
    const fileList = [...files.files];
    previewedRoute = null;
    const html = fileList.length ? await fetchPreview(form, route, body) : "";
    if (fileList.some((file, index) => file !== files.files[index])) return;
    container.innerHTML = html;
    if (container.querySelector("[data-ready]")) previewedRoute = buildUploadRequest(form).route;
  };
  const schedulePreview = () => {
    pending = pending.then(() => runFormAction(form, loadPreview));
  };
  files.addEventListener("change", () => {
    container.replaceChildren();
    schedulePreview();
  });
  container.addEventListener("change", schedulePreview);
  enableFileDrop(files);
  return async () => {
    const request = buildUploadRequest(form);
    return request.route === previewedRoute ? request : loadPreview();
  };
}

// Files that are dropped anywhere on the page go to `input`.
function enableFileDrop(input) {
  const setDragging = (isDragging) => document.body.classList.toggle("dragging", isDragging);
  addEventListener("dragover", (event) => {
    event.preventDefault();
    setDragging(true);
  });
  addEventListener("dragleave", () => setDragging(false));
  addEventListener("drop", (event) => {
    event.preventDefault();
    setDragging(false);
    if (!event.dataTransfer.files.length) return;
    input.files = event.dataTransfer.files;
    input.scrollIntoView({ block: "center" });
    input.dispatchEvent(new Event("change"));
  });
}

export function initNewHouseForm(form) {
  const { name, timezone, files } = form.elements;
  if (!timezone.placeholder) timezone.value = Intl.DateTimeFormat().resolvedOptions().timeZone ?? "";
  files.addEventListener("change", () => {
    name.value ||= files.files[0]?.name.replace(/\.\w+$/, "").slice(0, MAX_NAME_LENGTH) ?? "";
  });
  const getPreviewedUpload = enableUploadPreview(form);
  handleSubmit(form, async () => {
    const upload = files.files.length ? await getPreviewedUpload() : null;
    if (files.files.length && !upload) return;
    const settings = { name: name.value, ...getCropSettings(form), timezone: timezone.value.trim() || null };
    const house = await (await sendRequest("POST", "/api/houses", settings)).json();
    const path = buildApiPath(house.name);
    try {
      if (upload) await sendRequest("POST", path + upload.route, upload.body);
    } catch (error) {
      await sendRequest("DELETE", path); // An empty house would block its name.
      throw error;
    }
    return buildPagePath(house.name);
  });
}

export function initUploadForm(form) {
  const getPreviewedUpload = enableUploadPreview(form);
  handleSubmit(form, async () => {
    const upload = await getPreviewedUpload();
    if (!upload) return;
    await sendHouseRequest(form, "POST", upload.route, upload.body);
    return buildPagePath(form.dataset.house);
  });
}
