package curfewconfig

import (
	"encoding/json"
	"flag"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write curfew.schema.json anew")

// The schema takes its shape from the structs and its words from the manual, so
// this test keeps all three in step.
func TestSchemaAndManualHaveEveryKey(t *testing.T) {
	w := schemaWriter{T: t, rows: manualRows(t)}
	root := w.object(reflect.TypeFor[File](), "The file/")
	root["$schema"], root["title"] = "http://json-schema.org/draft-07/schema#", "curfew.yaml"
	root["patternProperties"] = schema{"^x-": schema{"description": "A place for anchors."}}
	for key := range w.rows {
		t.Errorf("docs/config.md describes %s, which no struct has", key)
	}
	want, err := json.MarshalIndent(root, "", "  ")
	if err != nil || t.Failed() {
		t.Fatal("no schema was made", err)
	}
	want = append(want, '\n')
	if *update {
		if err := os.WriteFile("curfew.schema.json", want, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile("curfew.schema.json"); err != nil || string(got) != string(want) {
		t.Errorf("curfew.schema.json is out of date (%v); run this test with -update", err)
	}
}

type schema = map[string]any

type manualRow struct{ byDefault, meaning string }

// manualRows returns the rows of the manual's tables, by "section/key".
func manualRows(t *testing.T) map[string]manualRow {
	text, err := os.ReadFile("../docs/config.md")
	if err != nil {
		t.Fatal(err)
	}
	row := regexp.MustCompile("(?m)^\\| `([\\w.]+)` \\| (.+) \\| (.+) \\|$")
	rows := make(map[string]manualRow)
	for section := range strings.SplitSeq(string(text), "\n## ") {
		title, _, _ := strings.Cut(section, "\n")
		for _, m := range row.FindAllStringSubmatch(section, -1) {
			rows[title+"/"+m[1]] = manualRow{m[2], m[3]}
		}
	}
	return rows
}

// sections names the structs whose keys have a section of the manual.
var sections = map[reflect.Type]string{
	reflect.TypeFor[Service](): "A service/", reflect.TypeFor[Call](): "A call/", reflect.TypeFor[Lab](): "The lab/",
}

// durationPattern is loose, but shows a missing unit in the editor.
const durationPattern = `^(0|[0-9.].*[^0-9. ]|[Pp].+|[0-9]+:[0-9]{2}:[0-9.]+)$`

// A schemaWriter uses up the manual's rows.
type schemaWriter struct {
	*testing.T
	rows map[string]manualRow
}

func (w schemaWriter) object(t reflect.Type, prefix string) schema {
	l, properties := layoutOf(t), schema{}
	s := schema{"type": []string{"object", "null"}, "properties": properties, "additionalProperties": false}
	var required []string
	for _, key := range l.keys {
		row, ok := w.rows[prefix+key]
		if delete(w.rows, prefix+key); !ok {
			w.Errorf("docs/config.md has no row for %s%s", prefix, key)
			continue
		}
		property := w.value(l.fields[key].Type, prefix+key)
		property["description"], properties[key] = row.meaning+" Default: "+row.byDefault+".", property
		if row.byDefault == "Required" {
			property["description"], required = row.meaning, append(required, key)
			s["required"] = required
		}
	}
	return s
}

func (w schemaWriter) value(t reflect.Type, path string) schema {
	switch {
	case t == durationType:
		return schema{"type": []string{"string", "integer"}, "pattern": durationPattern, "minimum": 0, "maximum": 0}
	case t == reflect.TypeFor[FaultKind]():
		return schema{"enum": FaultKinds()}
	case isText(t) || t.Kind() == reflect.String:
		return schema{"type": "string"}
	case sections[t] != "":
		return w.object(t, sections[t])
	}
	switch t.Kind() {
	case reflect.Pointer:
		return w.value(t.Elem(), path)
	case reflect.Struct:
		return w.object(t, path+".")
	case reflect.Map:
		return schema{"type": []string{"object", "null"}, "additionalProperties": w.value(t.Elem(), path)}
	case reflect.Slice:
		item := w.value(t.Elem(), path)
		if item["type"] == "string" {
			return schema{"type": []string{"array", "string"}, "items": item}
		}
		return schema{"type": []string{"array", "null"}, "items": item}
	case reflect.Bool:
		return schema{"enum": []any{true, false, "yes", "no", "on", "off"}}
	case reflect.Int:
		return schema{"type": []string{"integer", "string"}, "minimum": 0, "pattern": `^[0-9][0-9_]*$`}
	case reflect.Float64:
		return schema{"type": []string{"number", "string"}, "minimum": 0, "pattern": `^[0-9._]+ ?(%|/s)?$`}
	}
	w.Fatalf("%s is a %v, which the schema cannot describe", path, t)
	return nil
}
