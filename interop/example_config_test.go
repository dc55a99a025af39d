package interop

import (
	"encoding/json"
	"fmt"
	"log"

	toml "github.com/pelletier/go-toml/v2"
)

func loadTOML(file []byte, cfg any) error {
	var values map[string]any
	if err := toml.Unmarshal(file, &values); err != nil {
		return err
	}
	text, err := json.Marshal(keepZeros(values))
	if err != nil {
		return err
	}
	return json.Unmarshal(text, cfg)
}

// keepZeros stops json.Marshal from writing 0.0, which is an error, as 0, which is no limit.
func keepZeros(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for key := range v {
			v[key] = keepZeros(v[key])
		}
	case []any:
		for i := range v {
			v[i] = keepZeros(v[i])
		}
	case float64:
		if v == 0 {
			return json.Number("0.0")
		}
	}
	return value
}

func Example_pelletier() {
	var cfg config
	if err := loadTOML([]byte("up = 0"), &cfg); err != nil {
		log.Fatal(err)
	}
	fmt.Println(cfg.Up)
	// Output: unlimited
}
