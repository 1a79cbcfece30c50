import { useState } from "preact/hooks";
import { post, request } from "../api/client";
import { ask } from "../components/Dialog";
import { useForm } from "../components/Form";
import { Card, Page } from "../components/Layout";
import { Notice, Problem } from "../components/Notices";

export function Definitions() {
  const [warnings, setWarnings] = useState<string[]>([]);
  const exporting = useForm(async () => {
    const file = await (await request("GET", "definitions")).blob();
    const href = URL.createObjectURL(file);
    Object.assign(document.createElement("a"), { href, download: "trivium-definitions.json" }).click();
    URL.revokeObjectURL(href);
    setWarnings((JSON.parse(await file.text()) as { warnings?: string[] }).warnings ?? []);
  });

  const [file, setFile] = useState<File>();
  const askToImport = (file: File) =>
    ask({
      title: `Import “${file.name}”?`,
      action: "Import",
      isDestructive: true,
      body: <p>Users, permissions and policies of the same names are replaced. Nothing else is removed.</p>,
      run: async () => post("definitions", await file.text()).then(() => "Definitions imported."),
    });

  return (
    <Page
      title="Definitions"
      about="Users, virtual hosts, permissions, policies, exchanges, queues and bindings, in RabbitMQ's format."
    >
      <div class="columns top">
        <Card title="Export">
          <form class="stack padded" onSubmit={exporting.onSubmit}>
            <p>The file holds no messages. It does hold the hashes of passwords, so keep it safe.</p>
            <Problem error={exporting.error} />
            {warnings.map((warning) => (
              <Notice tone="warning">{warning}</Notice>
            ))}
            <div>
              <button class="primary" disabled={exporting.isBusy}>
                Download
              </button>
            </div>
          </form>
        </Card>
        <Card title="Import">
          <div class="stack padded">
            <p>From Trivium or RabbitMQ. If any part can't be imported, nothing is, and you get a list of why.</p>
            <input
              type="file"
              aria-label="Definitions file"
              accept=".json,application/json"
              onChange={(event) => setFile(event.currentTarget.files?.[0])}
            />
            <div>
              <button class="primary" disabled={!file} onClick={() => file && askToImport(file)}>
                Import
              </button>
            </div>
          </div>
        </Card>
      </div>
    </Page>
  );
}
