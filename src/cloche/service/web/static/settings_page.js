// The forms that change a house's settings and remove the house.

import { getCropSettings, handleSubmit } from "./forms.js";
import { buildPagePath, fetchPreview, sendHouseRequest, sendRequest } from "./requests.js";

// A limit is stored in metric units, and displayed as offset + scale * value. An override of null disables its risk.
function initLimitField(form, input, override = JSON.parse(input.dataset.override)) {
  const offset = Number(input.dataset.offset);
  const scale = Number(input.dataset.scale);
  const field = {
    input,
    checkbox: form.elements[`enable_${input.name}`],
    isDisabled: override === null,
    toDisplayValue: (value) => (typeof value === "number" ? Number((offset + value * scale).toFixed(2)) : ""),
    getStoredValue: () => Number(((input.valueAsNumber - offset) / scale).toFixed(4)),
  };
  // On a slow connection, the user may have typed a limit before this script runs.
  input.value ||= field.toDisplayValue(override);
  field.checkbox?.addEventListener("change", () => {
    field.isDisabled = !field.checkbox.checked;
    input.disabled = field.isDisabled;
  });
  return field;
}

function showCropLimits(form, limitFields) {
  const cropLimits = JSON.parse(form.elements.crop.selectedOptions[0].dataset.limits);
  for (const { input, checkbox, isDisabled, toDisplayValue } of limitFields) {
    input.placeholder = toDisplayValue(cropLimits[input.name]);
    if (checkbox) {
      checkbox.checked = !isDisabled && Boolean(input.value || input.placeholder);
      input.disabled = !checkbox.checked;
    }
  }
}

async function sendTestAlert({ target: button }) {
  const output = button.nextElementSibling;
  const formatResult = ({ service, sent }) => `${service}: ${output.dataset[sent ? "sent" : "failed"]}`;
  button.disabled = true;
  output.textContent = await sendRequest("POST", "/api/alerts/test").then(
    async (response) => (await response.json()).map(formatResult).join(" · "),
    (error) => error.message,
  );
  button.disabled = false;
}

// Return a function that gives the setting `advice`. Options that the form has no field for keep their values.
function initAdviceFields(form) {
  const { advice, preserve_mean_temperature: preserveMean, setpoint_low: low, setpoint_high: high } = form.elements;
  const bounds = [low, high].map((input) => initLimitField(form, input, JSON.parse(input.dataset.bound)));
  const updateFields = () => {
    form.querySelector("#advice-options").hidden = low.disabled = high.disabled = !advice.checked;
    low.required = high.required = Boolean(low.value || high.value);
  };
  form.addEventListener("input", updateFields);
  updateFields();
  return () => {
    if (!advice.checked) return null;
    const options = JSON.parse(advice.dataset.options);
    options.vary.setpoint_heat = low.value ? bounds.map((bound) => bound.getStoredValue()) : undefined;
    return { ...options, preserve_mean_temperature: preserveMean.checked };
  };
}

// Return a function that gives the setting `price`: null, a number, or the prices by time of day.
function initTariffFields(card) {
  const listPeriods = () => [...card.querySelectorAll(".tariff-period")];
  card.querySelector("button").addEventListener("click", () => {
    const last = listPeriods().at(-1);
    const period = last.cloneNode(true);
    for (const input of period.querySelectorAll("input")) input.value = "";
    last.after(period);
    period.querySelector("input").focus();
  });
  return () => {
    const entries = listPeriods()
      .map((period) => period.querySelectorAll("input"))
      .filter(([, price]) => price.value)
      .map(([time, price]) => [time.value, price.valueAsNumber]);
    if (entries.length < 2) return entries[0]?.[1] ?? null;
    const tariff = Object.fromEntries(entries);
    if ("" in tariff || Object.keys(tariff).length < entries.length) throw new Error(card.dataset.duplicateError);
    return tariff;
  };
}

export function initSettingsForm(form) {
  const fields = form.elements;
  const limitFields = [...form.querySelectorAll("[data-override]")].map((input) => initLimitField(form, input));
  fields.crop.addEventListener("change", () => showCropLimits(form, limitFields));
  showCropLimits(form, limitFields);
  const getAdvice = initAdviceFields(form);
  const getPrice = initTariffFields(form.querySelector("#tariff"));
  form.querySelector("#test")?.addEventListener("click", sendTestAlert);
  const container = form.querySelector(".preview");
  const button = form.querySelector(".submit button");
  const showConfirmation = (html) => {
    container.innerHTML = html;
    button.textContent = button.dataset[html ? "confirmLabel" : "label"];
  };
  form.addEventListener("input", () => showConfirmation(""));
  let confirmedJson = null;
  handleSubmit(form, async () => {
    const columns = JSON.parse(form.dataset.columns);
    for (const { value, dataset } of form.querySelectorAll("[data-column]")) columns[dataset.column] = value || undefined;
    const units = JSON.parse(form.dataset.units);
    for (const { value, dataset } of form.querySelectorAll("[data-unit]")) units[dataset.unit] = value || undefined;
    const limits = {};
    for (const { input, isDisabled, getStoredValue } of limitFields) {
      if (isDisabled || input.value) limits[input.name] = isDisabled ? null : getStoredValue();
    }
    const changes = {
      ...getCropSettings(form),
      limits,
      columns,
      units,
      alerts: fields.alerts.checked,
      advice: getAdvice(),
      price: getPrice(),
      area: fields.area.value ? fields.area.valueAsNumber : null,
      timezone: fields.timezone.value.trim() || null,
      horizon: fields.horizon.value || null,
      latitude: fields.latitude.value ? fields.latitude.valueAsNumber : null,
      longitude: fields.longitude.value ? fields.longitude.valueAsNumber : null,
    };
    // A change in what the stored readings mean is saved only once its before and after have been shown.
    if (!container.hasChildNodes() || JSON.stringify(changes) !== confirmedJson) {
      confirmedJson = JSON.stringify(changes);
      showConfirmation(await fetchPreview(form, "/settings", changes));
      if (container.hasChildNodes()) {
        button.scrollIntoView({ block: "end" });
        return;
      }
    }
    await sendHouseRequest(form, "PATCH", "", changes);
    return buildPagePath(form.dataset.house);
  });
}

export function initRemoveForm(form) {
  handleSubmit(form, async () => {
    await sendHouseRequest(form, "DELETE");
    return "/";
  });
}
