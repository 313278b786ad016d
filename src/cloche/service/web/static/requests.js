// Requests to the service.

export const unreachableNotice = document.querySelector("#unreachable");
export const buildApiPath = (houseName) => `/api/houses/${encodeURIComponent(houseName)}`;
export const buildPagePath = (houseName) => `/houses/${encodeURIComponent(houseName)}`;
const buildPreviewPath = (houseName) => (houseName ? `/preview/${encodeURIComponent(houseName)}` : "/preview");

// Resolve to a successful response. The service refuses a request with the `houseId` of a house that has been deleted.
export async function sendRequest(method, path, body, houseId) {
  const options = {
    method,
    headers: { "Cloche-Language": document.documentElement.lang.slice(0, 2), ...(houseId && { "Cloche-House-Id": houseId }) },
    body: body instanceof FormData ? body : JSON.stringify(body),
  };
  // The origin omits any user and password in the page's URL, which fetch rejects.
  const response = await fetch(location.origin + path, options).catch(() => {
    throw new Error(unreachableNotice.textContent);
  });
  if (response.ok) return response;
  const result = await response.json().catch(() => ({ detail: response.statusText }));
  throw new Error(result.localized_detail ?? result.detail);
}

// Send a request about the house of `form`, to a route under its path in the API.
export function sendHouseRequest(form, method, route = "", body = undefined) {
  return sendRequest(method, buildApiPath(form.dataset.house) + route, body, form.dataset.houseId);
}

// Resolve to the HTML of a preview, which is empty if there is nothing to show.
export async function fetchPreview(form, route, body) {
  const response = await sendRequest("POST", buildPreviewPath(form.dataset.house) + route, body, form.dataset.houseId);
  return response.text();
}
