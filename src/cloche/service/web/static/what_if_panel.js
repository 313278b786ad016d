// The what-if panel of a house's page.

import { handleSubmit } from "./forms.js";
import { buildPagePath, fetchPreview, sendHouseRequest } from "./requests.js";

// Show the state of one lever's controls, and return its edit, such as `setpoint_heat-=2@18:00-06:00`, or null.
function updateLever(lever) {
  const { name, type, value, dataset } = lever.querySelector("[type=range], select");
  const isSet = type === "range" ? Number(value) !== 0 : value !== "";
  const period = lever.querySelector(".period");
  const [start, end] = period.querySelectorAll("input");
  period.hidden = start.disabled = end.disabled = !isSet;
  let assignment = `=${value}`;
  if (type === "range") {
    const output = lever.querySelector("output");
    output.value = isSet ? `${value > 0 ? "+" : "−"}${Math.abs(value)} ${output.dataset.unit}` : output.dataset.neutral;
    assignment = `${value > 0 ? "+" : "-"}=${Number((Math.abs(value) / dataset.scale).toFixed(4))}`;
  }
  return isSet ? `${name}${assignment}@${start.value}-${end.value}` : null;
}

export function initWhatIfForm() {
  const form = document.querySelector("#what-if form");
  if (!form) return;
  const container = form.querySelector(".comparison");
  const getNumber = (name) => (form.elements[name]?.value ? form.elements[name].valueAsNumber : undefined);
  let body = { changes: [] };
  let pending = Promise.resolve();
  // Requests go one at a time. One whose controls have changed is not sent, or its response is dropped.
  const loadComparison = async (requested) => {
    if (requested !== body) return;
    const nodes = document.createElement("div");
    let isValid = false;
    try {
      const invalidInput = form.querySelector("input:invalid");
      if (invalidInput) throw new Error(invalidInput.validationMessage);
      if (requested.changes.length || requested.price !== undefined || requested.area) {
        nodes.innerHTML = await fetchPreview(form, "/what-if", requested);
      }
      isValid = true;
    } catch (error) {
      nodes.append(Object.assign(document.createElement("p"), { className: "notice bad", role: "alert", textContent: error.message }));
    }
    if (requested !== body) return;
    container.replaceChildren(...nodes.childNodes);
    container.ariaBusy = false;
    form.querySelector(".store").hidden = !(isValid && requested.changes.length);
  };
  form.addEventListener("input", () => {
    const changes = [...form.querySelectorAll(".lever")].map(updateLever).filter(Boolean);
    const requested = (body = { changes, price: getNumber("price"), area: getNumber("area") });
    container.ariaBusy = true;
    pending = pending.then(() => loadComparison(requested));
  });
  // On a slow connection, the user may have moved a control before this script runs.
  form.dispatchEvent(new Event("input"));
  // Enter in a field would submit the form, and so change the house's alerts.
  form.addEventListener("keydown", (event) => event.key === "Enter" && event.target.matches("input, select") && event.preventDefault());
  handleSubmit(form, async () => {
    await sendHouseRequest(form, "PUT", "/plan", { changes: body.changes });
    return buildPagePath(form.dataset.house);
  });
}
