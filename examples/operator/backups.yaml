format: 2
name: backups
unit: event
templates:
  backup: {apiVersion: example.com/v1, kind: Backup, spec: {volume: data}}
round:
  - {op: create, name: "nightly-{round}", template: backup}
  - {op: until, name: "nightly-{round}", kind: Backup, condition: Ready, hazard: true}
  - {op: delete, name: "nightly-{round}", kind: Backup}
  - {op: until, name: "nightly-{round}", kind: ConfigMap, gone: true}
