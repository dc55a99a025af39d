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
	text, err := json.Marshal(values)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, cfg)
}

func Example_pelletier() {
	var cfg config
	if err := loadTOML([]byte("up = 0"), &cfg); err != nil {
		log.Fatal(err)
	}
	fmt.Println(cfg.Up)
	// Output: unlimited
}
