package redact

import (
	"testing"
)

func sample() *Redactor {
	r := &Redactor{}
	r.AddEnviron([]string{
		"NCCL_ACCESSKEY=AKIA123", `HF_TOKEN=a"b<c>\d`, "DB_PASS=host", "USE_AUTH=true", "A_KEY=1", "NCCL_IB_PKEY=0x7fff", "SSH_KEY=line one\nline two",
	})
	return r
}

func TestText(t *testing.T) {
	for text, want := range map[string]string{
		"xAKIA123x":                  "x[redacted]x",
		"me:host@hostname localhost": "me:[redacted]@hostname localhost",
		"true 1 NCCL_IB_PKEY=0x7fff": "true 1 NCCL_IB_PKEY=0x7fff",
		"+ A_KEY=1 x\nline two":      "+ A_KEY=[redacted]\n[redacted]",
	} {
		if got := sample().Text(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestJSONKeepsKeysAndEnums(t *testing.T) {
	got := sample().JSON([]byte(`{"AKIA123":["/AKIA123/x","a\"b\u003cc\u003e\\d"],"Backend":"host","Note":"pass host","N":1}`))
	const want = `{"AKIA123":["/[redacted]/x","[redacted]"],"Backend":"host","Note":"pass [redacted]","N":1}`
	if string(got) != want {
		t.Errorf("got %s", got)
	}
}
