// Renders nothing. Exposes a large payload, sent after the first paint, to the widget with the same `id`.
class View {
  update(data) {
    window.bertlabDeferredPayload = data;
  }
}
