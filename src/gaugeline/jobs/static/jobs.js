// People mean times of day in their own zone.
for (const field of document.querySelectorAll("input[name=timezone]")) {
  field.value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;
}
