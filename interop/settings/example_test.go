package settings

import (
	"encoding/json"
	"fmt"
	"log"
	"reflect"

	"github.com/go-viper/mapstructure/v2"
	"github.com/knadh/koanf/v2"
	"github.com/spf13/viper"

	"github.com/throttle/throttle"
	"github.com/throttle/throttle/quota"
	"github.com/throttle/throttle/timetable"
)

func decodeLimits(_, to reflect.Type, value any) (any, error) {
	switch to {
	case reflect.TypeFor[throttle.Rate](), reflect.TypeFor[timetable.Timetable](), reflect.TypeFor[quota.Plan]():
	default:
		return value, nil
	}
	if value == 0.0 {
		value = "0.0" // an error, which json.Marshal would turn into 0, and so into no limit
	}
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	limit := reflect.New(to).Interface()
	return limit, json.Unmarshal(text, limit)
}

var hooks = mapstructure.ComposeDecodeHookFunc(
	decodeLimits, mapstructure.StringToTimeDurationHookFunc(), mapstructure.StringToSliceHookFunc(","))

func fromViper(v *viper.Viper) (cfg config, err error) {
	err = v.Unmarshal(&cfg, viper.DecodeHook(hooks))
	return cfg, err
}

func fromKoanf(k *koanf.Koanf) (cfg config, err error) {
	err = k.UnmarshalWithConf("", &cfg, koanf.UnmarshalConf{
		DecoderConfig: &mapstructure.DecoderConfig{DecodeHook: hooks, WeaklyTypedInput: true},
	})
	return cfg, err
}

func Example() {
	v := viper.New()
	v.SetDefault("up", 2*throttle.Rate(throttle.MiB))
	cfg, err := fromViper(v)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cfg.Up)
	// Output: 2MiB/s
}
